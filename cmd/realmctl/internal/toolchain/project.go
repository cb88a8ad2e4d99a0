package toolchain

import (
	"path/filepath"
	"slices"

	"realm/spec"
)

// Need is a folder that one project wants, whatever is on PATH.
type Need struct {
	// For says what wants it.
	For    string   `json:"for"`
	Mounts []string `json:"mounts"`
}

// Needs looks at what a project has installed. A command may have put that
// there, so a link counts only if it leads to an interpreter's own layout.
func (h Host) Needs(workspace string) (needs []Need) {
	add := func(what string, mounts []string) {
		mounts = slices.DeleteFunc(mounts, func(path string) bool { return isSystem(path) || h.Admit(path) != nil })
		if len(mounts) > 0 {
			needs = append(needs, Need{what, mounts})
		}
	}
	for _, venv := range entriesOf(workspace) {
		if has(venv, "pyvenv.cfg") && isProgram(venv+"/bin/python") {
			add("the Python of "+filepath.Base(venv), h.pythonOf(venv, workspace))
		}
	}
	if has(workspace, "pom.xml") {
		add("Maven's local repository", below(h.inHome(".m2"), "repository"))
	}
	return needs
}

// pythonOf returns the installation in each spelling that the links on the way use.
func (h Host) pythonOf(venv, workspace string) (mounts []string) {
	for path, hops := filepath.Join(venv, "bin/python"), 0; path != "" && hops < 8; path, hops = linkTarget(path), hops+1 {
		prefix := filepath.Dir(filepath.Dir(path))
		if hasPython(prefix) && h.isOwnFolder(prefix) && !spec.Within(spec.Resolve(prefix), workspace) {
			mounts = append(mounts, below(prefix, "bin", "lib", "lib64", "include", "ssl")...)
		}
	}
	return unique(mounts)
}
