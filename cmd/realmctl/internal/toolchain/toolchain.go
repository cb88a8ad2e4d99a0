// Package toolchain works out which host folders and variables make the
// compilers on a user's PATH work in a sandbox. It trusts PATH and what is
// installed along it, and grants programs and what they load, never the
// folder around them: that may be another project, or hold secrets.
package toolchain

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"realm/spec"
)

// Toolchain is one installation, and what it needs inside.
type Toolchain struct {
	Name string `json:"name"`
	// Mounts are shown read-only at the same place.
	Mounts []string `json:"mounts"`
	// Path holds the folders that it adds to PATH.
	Path []string          `json:"path"`
	Env  map[string]string `json:"env,omitempty"`
}

// Skipped is a folder on PATH that was not granted.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Host is the user's side of things.
type Host struct {
	// Getenv gives the user's variables, HOME and PATH among them.
	Getenv func(name string) string
	// Admit says why a folder may not be mounted, if it may not.
	Admit func(mount string) error
}

// Found is the outcome of a search.
type Found struct {
	Toolchains []Toolchain `json:"toolchains"`
	Skipped    []Skipped   `json:"skipped"`

	// path is the user's PATH as far as it exists inside.
	path []string
}

// Find looks at each folder of PATH in turn.
func (h Host) Find() Found {
	found := Found{Toolchains: []Toolchain{}, Skipped: []Skipped{}}
	seen := map[string]bool{}
	for _, dir := range filepath.SplitList(h.Getenv("PATH")) {
		if dir = filepath.Clean(dir); !filepath.IsAbs(dir) || seen[dir] || !isDir(dir) {
			continue
		}
		seen[dir] = true
		if t := h.uvPythons(dir); t != nil {
			found.add(h, dir, t)
		}
		if isSystem(dir) {
			found.path = append(found.path, dir)
			// Distributions put rustup's proxies in /usr/bin, and
			// /usr/local/cargo/bin needs to be told of /usr/local/rustup.
			if t := h.rustup(dir); t != nil {
				found.add(h, dir, t)
			}
		} else if t := h.recognise(dir); t != nil {
			found.add(h, dir, t)
		} else if t, why := h.unknown(dir); t != nil {
			found.add(h, dir, t)
		} else {
			found.Skipped = append(found.Skipped, Skipped{dir, why})
		}
	}
	return found
}

func (f *Found) add(h Host, dir string, t *Toolchain) {
	t.Mounts = outermost(slices.DeleteFunc(t.Mounts, isSystem))
	if len(t.Mounts) == 0 && !isSystem(dir) {
		return
	}
	for _, mount := range t.Mounts {
		if err := h.Admit(mount); err != nil {
			reason := err.Error()
			if refusal, ok := errors.AsType[*spec.Error](err); ok {
				reason = refusal.Reason
			}
			f.Skipped = append(f.Skipped, Skipped{dir, reason})
			return
		}
	}
	if t.Path == nil {
		t.Path = []string{dir}
	}
	f.path = append(f.path, t.Path...)
	for i, known := range f.Toolchains {
		if known.Name == t.Name && slices.Equal(known.Mounts, t.Mounts) {
			f.Toolchains[i].Path = unique(append(known.Path, t.Path...))
			return
		}
	}
	f.Toolchains = append(f.Toolchains, *t)
}

// Mounts returns every toolchain's mounts, leaving out those within another.
func (f Found) Mounts() []string {
	var all []string
	for _, t := range f.Toolchains {
		all = append(all, t.Mounts...)
	}
	return outermost(all)
}

// Env returns the variables for a policy. What a command installs for its
// user goes to the private home, so those folders lead PATH; the rest keep the
// user's order, so that the same compiler is found inside and out.
func (f Found) Env() map[string]string {
	env := map[string]string{}
	// Where two toolchains set one variable, the one that comes first on PATH wins.
	for _, t := range slices.Backward(f.Toolchains) {
		maps.Copy(env, t.Env)
	}
	private := []string{spec.Home + "/.local/bin", spec.Home + "/go/bin", spec.Home + "/.cargo/bin"}
	env["PATH"] = strings.Join(unique(slices.Concat(private, f.path, spec.StandardPath())), ":")
	env["NPM_CONFIG_PREFIX"] = spec.Home + "/.local"
	return env
}

// isSystem reports whether every sandbox has path already.
func isSystem(path string) bool {
	return slices.ContainsFunc([]string{"/usr", "/bin", "/sbin", "/lib", "/lib64"}, func(dir string) bool { return spec.Within(path, dir) })
}

func unique(paths []string) []string {
	var kept []string
	for _, path := range paths {
		if !slices.Contains(kept, path) {
			kept = append(kept, path)
		}
	}
	return kept
}

func outermost(paths []string) []string {
	return slices.DeleteFunc(unique(paths), func(path string) bool {
		return slices.ContainsFunc(paths, func(dir string) bool { return dir != path && spec.Within(path, dir) })
	})
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// below returns those of the names that exist in dir, as paths.
func below(dir string, names ...string) []string {
	var paths []string
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

func has(dir string, names ...string) bool { return len(below(dir, names...)) == len(names) }
