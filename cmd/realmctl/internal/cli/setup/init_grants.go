package setup

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/policyfile"
	"realm/cmd/realmctl/internal/toolchain"
	"realm/spec"
)

// toolchainGrant is what init found on PATH, and what that changed.
type toolchainGrant struct {
	toolchain.Found
	Env map[string]string `json:"env"`
	// Dropped lists read-only mounts whose source has gone.
	Dropped []string `json:"dropped"`
}

// UserHost is the user's machine, less what the policy may not mount.
func UserHost(reserved spec.Reserved, workspace string) toolchain.Host {
	return toolchain.Host{Getenv: os.Getenv, Admit: func(path string) error { return reserved.CheckMount(path, workspace) }}
}

func findToolchains(reserved spec.Reserved, workspace string) *toolchainGrant {
	found := UserHost(reserved, workspace).Find()
	return &toolchainGrant{Found: found, Env: found.Env(), Dropped: []string{}}
}

// record writes the toolchains' mounts and variables to the policy. It keeps those
// that are there already, but for read-only mounts whose source is gone.
func (g *toolchainGrant) record(doc *policyfile.Object, file *spec.PolicyFile, workspace string) error {
	policy := file.For(workspace)
	mounts := []spec.Mount{}
	for _, m := range policy.Mounts {
		if !m.Writable && IsGone(m.Source) {
			g.Dropped = append(g.Dropped, m.Source)
		} else {
			mounts = append(mounts, m)
		}
	}
	for _, path := range g.Mounts() {
		if !slices.ContainsFunc(mounts, func(m spec.Mount) bool { return spec.Within(path, filepath.Clean(cmp.Or(m.Target, m.Source))) }) {
			mounts = append(mounts, spec.Mount{Source: path})
		}
	}
	path := filepath.SplitList(g.Env["PATH"])
	// Merge with the top-level PATH only. The workspace's own may come from its
	// devcontainer.json, and must not spread to other workspaces.
	for _, dir := range filepath.SplitList(file.Base.Env["PATH"]) {
		if !slices.Contains(path, dir) && !slices.ContainsFunc(g.Dropped, func(gone string) bool { return spec.Within(dir, gone) }) {
			path = append(path, dir)
		}
	}
	g.Env["PATH"] = strings.Join(path, ":")
	err := policyfile.Where(doc, file, workspace, "mounts", func(o *policyfile.Object) error { return o.Set("mounts", mounts) })
	return errors.Join(err, doc.Within("env", func(env *policyfile.Object) (err error) {
		for _, name := range slices.Sorted(maps.Keys(g.Env)) {
			err = errors.Join(err, env.Set(name, g.Env[name]))
		}
		return err
	}))
}

// IsGone reports whether the path is known not to exist.
func IsGone(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (g *toolchainGrant) describe() {
	for _, t := range g.Toolchains {
		if len(t.Mounts) > 0 {
			base.Say("granted %s, read-only: %s", t.Name, abridge(t.Mounts))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.Env)) {
		base.Say("set %s=%s", name, g.Env[name])
	}
	for _, path := range g.Dropped {
		base.Say("dropped the mount of %s, which no longer exists", path)
	}
	for _, s := range g.Skipped {
		base.Say("left out %s: %s", s.Path, s.Reason)
	}
}

// abridge writes neighbours as a shell would: /opt/node/{bin,lib}.
func abridge(paths []string) string {
	var groups []string
	for len(paths) > 0 {
		dir := filepath.Dir(paths[0])
		var names []string
		for ; len(paths) > 0 && filepath.Dir(paths[0]) == dir; paths = paths[1:] {
			names = append(names, filepath.Base(paths[0]))
		}
		if len(names) > 1 {
			names = []string{"{" + strings.Join(names, ",") + "}"}
		}
		groups = append(groups, filepath.Join(dir, names[0]))
	}
	return strings.Join(groups, " ")
}
