package layout

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"realm/spec"
	"realm/spec/profile"
)

// Environment returns the variables that every command starts with.
func (c *Config) Environment() []string {
	if c.Hosted != nil {
		return List(c.Hosted.Environment(c.Env, c.Policy.Env))
	}
	id := identify(&c.Pin)
	userName, _ := names(id)
	return List(c.environment(id, userName))
}

// searchPath keeps the starter's order for folders under /usr, so that the
// same compiler is found inside and out.
func searchPath(starter string) string {
	var dirs []string
	standardPath := spec.StandardPath()
	for _, dir := range append(filepath.SplitList(starter), standardPath...) {
		dir = filepath.Clean(dir)
		if (spec.Within(dir, "/usr") || slices.Contains(standardPath, dir)) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

func (c *Config) environment(id profile.Identity, userName string) map[string]string {
	env := map[string]string{"PATH": searchPath(c.StarterPath)}
	if c.Image != nil {
		env = c.imageEnvironment()
	}
	maps.Copy(env, map[string]string{"HOME": profile.Home, "USER": userName, "LOGNAME": userName, "REALM": "1"})
	if id.UID == 0 {
		// As root, tar would try to give files to users that are not mapped.
		env["TAR_OPTIONS"] = "--no-same-owner"
	}
	maps.Copy(env, c.Env)
	own := env["PATH"]
	if maps.Copy(env, c.Policy.Env); c.Image != nil {
		env["PATH"] = withImagePath(env["PATH"], own)
	}
	env["PATH"] += ":" + filepath.Dir(profile.Control)
	return env
}

// List returns variables in the form that a process takes, sorted by name.
func List(env map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}
