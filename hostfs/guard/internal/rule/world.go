// Package rule decides whether a change may be made. It touches no file and
// keeps no state: all that it knows of the workspace comes through a World, so
// the gate, the file tools and a session without the gate get the same answer.
//
// It trusts nothing that a World's files hold. Paths are absolute, as on the
// host, and free of links unless they are named unsafePath.
package rule

import (
	"path/filepath"
	"strings"

	"realm/hostfs/gitdir"
	"realm/spec"
)

// Kind is what is at a path.
type Kind uint8

// The kinds.
const (
	Absent Kind = iota
	Regular
	Folder
	Link
	// Other is a FIFO, a socket or a device.
	Other
	// Unknown lies in a folder that cannot be searched.
	Unknown
)

// Entry is a name in a folder.
type Entry struct {
	Name string
	Kind Kind
}

// Tree is the workspace or a mount.
type Tree struct {
	// Base is the folder that Rules' paths are relative to.
	Base                string
	Rules               *spec.Rules
	Writable, Workspace bool
}

// Name returns a path in the tree as the rules know it.
func (t *Tree) Name(path string) string { return Relative(t.Base, path) }

// Notable reports whether a pattern may match a path in the tree. It is quick.
func (t *Tree) Notable(path string, kind Kind) bool {
	dir, name := Split(path)
	return path != t.Base && t.Rules.Notable(t.Name(max(dir, t.Base)), name, kind == Folder)
}

// Repository is a checkout's git folder, and the one that has its objects and
// config. They differ for a linked worktree.
type Repository struct{ Own, Common string }

// Versions are what one path has been in the user's own commits.
type Versions interface {
	Holds(content []byte) bool
	Any() bool
}

// Files is the host's file system. No method follows a link.
type Files interface {
	Kind(path string) Kind
	// Read fails for anything but a regular file of at most limit bytes.
	Read(path string, limit int64) ([]byte, error)
	List(dir string) ([]Entry, error)
	Readlink(path string) (target string, ok bool)
}

// World is what a decision may look at.
type World interface {
	Files
	// Tree returns the innermost tree that holds path, or nil.
	Tree(path string) *Tree
	// Hidden returns the rule under which commands may not read what is at path.
	Hidden(path string, kind Kind) string
	// Made reports whether a command made the git folder or pointer at path.
	Made(path string) bool
	// Claims returns those on path, and Below those on the paths below it.
	Claims(path string) []Claim
	Below(path string) []Claim
	Versions(r Repository, name string) Versions
	Host() *Host
}

// Host is what is the same for every path.
type Host struct {
	// Root is the workspace, and Home the user's home folder, if they have one.
	Root, Home string
	// Origin is set if Root is a fork. It is the real workspace, at whose path commands see the fork.
	Origin string
	// GitConfigs are the user's and the system's, which every repository obeys.
	GitConfigs []string
}

func (h *Host) expand(unsafePath string) string {
	if rest, ok := strings.CutPrefix(unsafePath, "~/"); ok {
		return h.Home + "/" + rest
	}
	return unsafePath
}

// Relative returns a path at or below dir from there.
func Relative(dir, path string) string {
	if path == dir {
		return "."
	}
	return strings.TrimPrefix(path[len(dir):], "/")
}

// Within is spec.Within without an allocation.
func Within(path, dir string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/' || dir == "/")
}

// Split returns a clean path's folder, which is empty for one at the root, and its name.
func Split(path string) (dir, name string) {
	cut := strings.LastIndexByte(path, '/')
	return path[:max(cut, 0)], path[cut+1:]
}

func writable(w World, path string) bool {
	t := w.Tree(path)
	return t != nil && t.Writable
}

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

// Route is how the host's programs would follow a path.
type Route struct {
	// End need not exist.
	End   string
	Links []string
	// Left are the folders that a ".." led out of.
	Left []string
	// Mapped says that it went by way of Origin. In the fork's own folder, the
	// host's programs would follow it into the real workspace instead.
	Mapped bool
}

// Follow resolves unsafePath from the folder dir. In a fork it takes the real
// workspace's path for the fork, as commands do, and as the host will once the work is accepted.
func Follow(f World, dir, unsafePath string) (r Route) {
	h := f.Host()
	for rest := unsafePath; rest != "" && len(r.Links) <= maxLinks; {
		if rest[0] == '/' {
			dir = "/"
		}
		var name string
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		rest = strings.TrimLeft(rest, "/")
		if name == ".." {
			if r.Left = append(r.Left, dir); r.Mapped && dir == h.Root {
				dir = h.Origin
			}
		}
		next := filepath.Join(dir, name)
		if h.Origin != "" && next == h.Origin {
			next, r.Mapped = h.Root, true
		}
		if target, ok := f.Readlink(next); ok {
			r.Links, rest = append(r.Links, next), target+"/"+rest
		} else {
			dir = next
		}
	}
	r.End = dir
	return r
}

// IsGitDir applies gitdir.IsGitDir. An entry that cannot be looked at counts as there.
func IsGitDir(f Files, dir string) bool {
	_, name := Split(dir)
	return gitdir.IsGitDir(name, func(entry string) bool { return f.Kind(dir+"/"+entry) != Absent })
}

// isMarker reports whether a name is one of those that make a git folder.
func isMarker(name string) bool {
	return name == "HEAD" || name == "objects" || name == "refs" || name == "commondir" || name == "worktrees"
}

// maxPointerBytes holds any path.
const maxPointerBytes = 4200

// firstPath reads a file that holds one path, as git does.
func firstPath(text []byte) string {
	path, _, _ := strings.Cut(strings.TrimRight(string(text), "\r\n"), "\x00")
	return path
}

// pointee follows the .git of the checkout top, be it a folder, a link or a
// file that names one.
func pointee(f World, top string) Route {
	r := Follow(f, top, ".git")
	text, err := f.Read(r.End, maxPointerBytes)
	if target, ok := strings.CutPrefix(firstPath(text), "gitdir: "); err == nil && ok {
		rest := Follow(f, top, target)
		if r.End != top+"/.git" {
			r.Links = append(r.Links, r.End)
		}
		return Route{End: rest.End, Links: append(r.Links, rest.Links...), Left: append(r.Left, rest.Left...), Mapped: r.Mapped || rest.Mapped}
	}
	return r
}

// repositoryAt goes by where the folder lies, not by its commondir file, which
// git writes only after the pointer to it.
func repositoryAt(dir string) Repository {
	if common, name := Split(filepath.Dir(dir)); name == "worktrees" {
		return Repository{dir, common}
	}
	return Repository{dir, dir}
}

// Checkout returns the top of the innermost checkout that holds path, if one does.
func Checkout(w World, path string) (top string, r Repository) {
	for top, _ = Split(path); w.Tree(top) != nil; top, _ = Split(top) {
		if w.Kind(top+"/.git") != Absent {
			return top, repositoryAt(pointee(w, top).End)
		}
	}
	return "", Repository{}
}
