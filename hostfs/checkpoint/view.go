package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint/internal/journal"
	"realm/spec"
)

// slot is a path that a plan has looked at.
type slot struct {
	path string
	// disk is what is there, and want what is to be. With a conflict, want is
	// what force would make of it.
	disk, want item
	conflict   string
	// firm says that force does not override the conflict.
	firm bool
	// cache says that a tool can make it again, so it never holds up an undo.
	cache bool
	// closed says that a folder's mode keeps it from being looked at.
	closed bool
}

func (s *slot) dispute(reason string) {
	if s.conflict == "" {
		s.conflict = reason
	}
}

func (s *slot) refuse(reason string) { s.conflict, s.firm = reason, true }

// stays reports whether the thing on the disk is the one that is wanted, whatever its mode.
func (s *slot) stays() bool {
	return s.want.Kind == s.disk.Kind && (s.want.Kind == Absent || s.want.at == s.path)
}

func (s *slot) changes() bool { return !s.stays() || s.want.Mode != s.disk.Mode }

// movedHere reports whether what is wanted lies at another path now.
func (s *slot) movedHere() bool { return s.want.at != "" && s.want.at != s.path }

// view is the workspace as a plan would leave it. It looks at a path when it
// is first asked, so its cost follows the plan and not the tree.
type view struct {
	*contents
	slots map[string]*slot
}

func (v *view) at(path string) *slot {
	s := v.slots[path]
	if s != nil {
		return s
	}
	s = &slot{path: path}
	if v.slots[path] = s; journal.IsAside(path) {
		return s
	}
	switch p, err := v.roots.At(path); {
	case err == nil:
		if p.Stat != nil {
			s.disk = item{Version: journal.VersionOf(p), at: path}
		}
		p.Close()
	case spec.CodeOf(err) == spec.PathEscape && path[0] != '/':
		// A link stands where its folder was.
	default:
		s.closed = errors.Is(err, unix.EACCES)
		s.refuse(spec.Classify(err, spec.IOFailed).Reason)
	}
	s.want = s.disk
	return s
}

// viewFolder is a git folder in a view.
type viewFolder struct {
	*view
	dir string
}

func (f viewFolder) Open(name string) (*os.File, error) {
	path := join(f.dir, name)
	s := f.slots[path]
	if s == nil {
		return f.roots.Open(path)
	} else if s.want.Kind != File {
		return nil, fs.ErrNotExist
	}
	data, err := f.read(&s.want, maxReadBytes)
	if err != nil {
		return nil, err
	}
	return memoryFile(data)
}

// List may name what the plan removes, which Open then does not find.
func (f viewFolder) List(name string) []string {
	dir := join(f.dir, name)
	if s := f.slots[dir]; s != nil && s.want.Kind != Dir && s.want.Kind != Absent {
		return nil
	}
	names, _ := f.roots.List(dir)
	for path, s := range f.slots {
		if above, name := split(path); above == dir && s.disk.Kind == Absent && s.want.Kind != Absent {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
