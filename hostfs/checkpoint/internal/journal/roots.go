package journal

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/spec"
	"realm/spec/change"
)

// Roots are the folders that have a history.
type Roots struct {
	Work *hostfs.Workspace
	// Git is a linked worktree's git folder outside the workspace, or nil.
	Git *hostfs.Workspace
}

// below returns the rest of a clean absolute path, if that is dir or lies in it.
func below(dir, hostPath string) (string, bool) {
	rest, ok := strings.CutPrefix(hostPath, dir)
	if !ok || rest == "" {
		return ".", ok
	}
	return rest[1:], rest[0] == '/'
}

// name returns the Path that a Change has for a host's path, or "".
func (r Roots) name(hostPath string) string {
	if rel, ok := below(r.Work.Root(), hostPath); ok {
		return rel
	}
	if r.Git != nil && spec.Within(hostPath, r.Git.Root()) {
		return hostPath
	}
	return ""
}

// HostPath returns where a Change's path is on the host.
func (r Roots) HostPath(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(r.Work.Root(), name)
}

// At opens a Change's path, following no link.
func (r Roots) At(name string) (*hostfs.Place, error) {
	if !path.IsAbs(name) {
		return r.Work.At(name)
	}
	if r.Git != nil {
		if rel, ok := below(r.Git.Root(), name); ok {
			return r.Git.At(rel)
		}
	}
	return nil, spec.Errorf(spec.PathEscape, "%.256q is not in the policy's gitDir", name)
}

// Observed is At for a place whose changes o is to hear of.
func (r Roots) Observed(name string, o hostfs.Observer) (*hostfs.Place, error) {
	p, err := r.At(name)
	if err != nil {
		return nil, err
	}
	if p.Observe(o); path.IsAbs(name) {
		p.Observe(func(op change.Op, at, from string) func(bool) {
			if from != "" {
				from = path.Join(r.Git.Root(), from)
			}
			return o(op, path.Join(r.Git.Root(), at), from)
		})
	}
	return p, nil
}

// Stat returns nil if nothing can be seen at name.
func (r Roots) Stat(name string) *unix.Stat_t {
	p, err := r.At(name)
	if err != nil {
		return nil
	}
	defer p.Close()
	return p.Stat
}

// Open opens a regular file for reading.
func (r Roots) Open(name string) (*os.File, error) {
	p, err := r.At(name)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	if p.Stat == nil {
		return nil, fs.ErrNotExist
	}
	return p.Open()
}

// List returns the names in a folder.
func (r Roots) List(name string) (names []string, err error) {
	p, err := r.At(name)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	entries, err := p.Entries()
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

// Folder is a folder as package gitdir reads it.
type Folder struct {
	Roots Roots
	Path  string
}

// Open opens a regular file in f.
func (f Folder) Open(name string) (*os.File, error) { return f.Roots.Open(path.Join(f.Path, name)) }

// List returns the names in a folder in f.
func (f Folder) List(name string) []string {
	names, _ := f.Roots.List(path.Join(f.Path, name))
	return names
}
