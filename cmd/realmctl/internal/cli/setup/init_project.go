package setup

import (
	"errors"
	"path/filepath"
	"slices"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/gitlink"
	"realm/cmd/realmctl/internal/policyfile"
	"realm/cmd/realmctl/internal/toolchain"
	"realm/spec"
)

// project is what one workspace needs from outside itself.
type project struct {
	// GitDir is a git folder outside the workspace, and GitDirRefused why the
	// one that .git names was not granted.
	GitDir        string `json:"gitDir,omitempty"`
	GitDirRefused string `json:"gitDirRefused,omitempty"`
	// Needs are shown read-only.
	Needs []toolchain.Need `json:"needs,omitempty"`
}

func examineProject(reserved spec.Reserved, workspace string, policy *spec.Policy) project {
	host := UserHost(reserved, workspace)
	layout, err := gitlink.Find(workspace)
	if layout.Top != "" {
		if err = host.Admit(layout.Top); err != nil {
			layout, err = gitlink.Layout{}, errors.New(spec.Classify(err, spec.Internal).Reason)
		}
	}
	p := project{GitDir: layout.GitDir, Needs: host.Needs(workspace)}
	if recorded := policy.GitDir; err != nil && recorded != "" && spec.CheckGitDir(filepath.Clean(recorded)) == nil {
		// The git folder failed the checks, but the policy grants one already, perhaps by the
		// user's hand. Keep that.
		p.GitDir = recorded
	} else if err != nil {
		p.GitDirRefused = err.Error()
	}
	if layout.Top != "" {
		p.Needs = append(p.Needs, toolchain.Need{For: "the rest of the checkout, ignored files too", Mounts: []string{layout.Top}})
	}
	if borrowed := slices.DeleteFunc(layout.Borrowed, func(dir string) bool { return host.Admit(dir) != nil }); len(borrowed) > 0 {
		p.Needs = append(p.Needs, toolchain.Need{For: "the objects that the repository borrows", Mounts: borrowed})
	}
	return p
}

// record writes gitDir and projectMounts to the workspace's entry. It keeps the mounts
// that are there already, unless they no longer exist.
func (p project) record(doc *policyfile.Object, file *spec.PolicyFile, workspace string) (err error) {
	policy := file.For(workspace)
	set := func(key string, value any) {
		err = errors.Join(err, policyfile.Entry(doc, file, workspace, func(entry *policyfile.Object) error { return entry.Set(key, value) }))
	}
	if p.GitDir != policy.GitDir {
		set("gitDir", p.GitDir)
	}
	mounts := slices.DeleteFunc(append([]string{}, policy.ProjectMounts...), IsGone)
	for _, need := range p.Needs {
		mounts = append(mounts, slices.DeleteFunc(slices.Clone(need.Mounts), func(path string) bool { return slices.Contains(mounts, path) })...)
	}
	if !slices.Equal(mounts, policy.ProjectMounts) {
		set("projectMounts", mounts)
	}
	return err
}

func (p project) describe() {
	if p.GitDir != "" {
		base.Say("granted %s: the repository's history, read and write; hooks and config, read-only", spec.CommonGitDir(p.GitDir))
	} else if p.GitDirRefused != "" {
		base.Say("left out the git folder that .git names: %s", p.GitDirRefused)
	}
	for _, need := range p.Needs {
		base.Say("granted %s, read-only: %s", need.For, abridge(need.Mounts))
	}
}
