package spec

import (
	"slices"
	"strings"
)

// ForkTree is the name, in a fork's folder, of its copy of the workspace.
const ForkTree = "tree"

const maxForkName = 64

// CheckForkName allows what is safe as a file's name, in a branch's, and in a shell.
func CheckForkName(name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > maxForkName || strings.Trim(name, letters+"._-") != "" || !strings.Contains(letters, name[:1]) ||
		strings.Contains(name, "..") || strings.HasSuffix(name, ".") || strings.HasSuffix(name, ".lock") {
		return Errorf(SchemaInvalid, "%.80q cannot name a fork", name).
			WithHint("use up to %d letters, digits, dots, dashes and underscores, as in fix-login; it must also suit a git branch", maxForkName)
	}
	return nil
}

// InFork returns an admitted policy as it applies to a fork, from which no write
// may get out: the git folder has been copied in, and other mounts are read-only.
func (p Policy) InFork() Policy {
	p.Mounts = slices.DeleteFunc(slices.Clone(p.Mounts), func(m Mount) bool {
		return p.GitDir != "" && Within(m.Source, CommonGitDir(p.GitDir))
	})
	for i := range p.Mounts {
		p.Mounts[i].Writable = false
	}
	p.GitDir = ""
	return p
}
