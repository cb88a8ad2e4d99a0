package session

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"realm/spec"
)

// links are those of the host's links that the container repeats, with where
// each leads. A script's first line or a shim may name a path in either spelling.
type links map[string]string

// linksFor finds the links on the starter's ways to their home and workspace.
// Another system's root may have those names itself, and so gets none.
func linksFor(policy *spec.Policy, workspace string) links {
	found := links{}
	if policy.OnHostSystem() {
		if found.follow(os.Getenv("HOME")); spec.Within(spec.Resolve(os.Getenv("PWD")), workspace) {
			found.follow(os.Getenv("PWD"))
		}
	}
	return found
}

func (l links) follow(path string) {
	if !filepath.IsAbs(path) {
		return
	}
	at := "/"
	for name := range strings.SplitSeq(filepath.Clean(path), "/") {
		if at = filepath.Join(at, name); !linkable(at) {
			return
		}
		// Inside, /home is a folder whatever it is outside.
		if to := spec.Resolve(at); to != at && !spec.Within(spec.Home, at) {
			l[at], at = to, to
		}
	}
}

// linkable is false where the container has file systems of its own.
func linkable(path string) bool {
	return !slices.ContainsFunc([]string{"/tmp", "/run", "/dev", spec.Home}, func(dir string) bool { return spec.Within(path, dir) })
}

// through moves each mount that is spelled through a link to where that leads,
// so that both spellings reach it.
func (l links) through(mounts []spec.Mount) []spec.Mount {
	mounts = slices.Clone(mounts)
	for i, m := range mounts {
		for range len(l) {
			for link, to := range l {
				if at := mounts[i].Inside(); spec.Within(at, link) && spec.Resolve(at) == spec.Resolve(m.Source) {
					mounts[i].Target = to + at[len(link):]
				}
			}
		}
	}
	return mounts
}
