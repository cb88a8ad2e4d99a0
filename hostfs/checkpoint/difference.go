package checkpoint

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/journal"
)

// difference is a path whose entry differs between two snapshots.
type difference struct {
	Path     string
	Old, New Entry
}

// real reports whether the workspace changed, and not only what the filter lets in. Of
// a path that was left out before, only its removal can be seen.
func (d difference) real() bool {
	from, to := d.Old.Kind, d.New.Kind
	if from.Held() {
		return !to.LeftOut() || to.Unsaved() || to == Special
	}
	return from == Absent && to.Held() || to == Absent && (from == Ignored || from.Unsaved())
}

// compare lists what differs, each folder before what it holds. It does not
// look below a folder that either side left out.
func (f *forest) compare(from, to Hash) (found []difference, err error) {
	err = f.descend("", top(from), top(to), &found)
	return found, err
}

func (f *forest) descend(path string, from, to Entry, found *[]difference) error {
	if !from.same(to) {
		*found = append(*found, difference{path, from, to})
	}
	if from.Kind == to.Kind && from.Hash == to.Hash || from.Kind.LeftOut() && from.Kind != Special || to.Kind.LeftOut() && to.Kind != Special {
		return nil
	}
	left, err := f.entries(from)
	if err != nil {
		return err
	}
	right, err := f.entries(to)
	for err == nil && len(left)+len(right) > 0 {
		var a, b Entry
		if len(right) == 0 || len(left) > 0 && left[0].Name <= right[0].Name {
			a, left = left[0], left[1:]
		}
		if len(right) > 0 && (a.Kind == Absent || a.Name == right[0].Name) {
			b, right = right[0], right[1:]
		}
		if a != b {
			err = f.descend(join(path, max(a.Name, b.Name)), a, b, found)
		}
	}
	return err
}

// version returns a snapshot's entry as a step would have it.
func (f *forest) version(e Entry) (v journal.Version, err error) {
	v = journal.Version{Kind: e.Kind, Attributes: hostfs.Attributes{Mode: e.Mode, UID: e.UID, GID: e.GID}}
	switch {
	case e.Kind == File:
		v.Hash = e.Hash
		v.Size, _ = f.store.Size(e.Hash)
	case e.Kind == Symlink:
		var target []byte
		target, err = f.object(e.Hash)
		v.Text = string(target)
	case e.Kind.LeftOut() && e.Kind != Special:
		v.Kind, v.Lost = File, e.Kind
	}
	return v, err
}

// changes returns what happened between two snapshots as a step would have it.
func (f *forest) changes(from, to Hash, order int64) (changes []journal.Change, err error) {
	found, err := f.compare(from, to)
	if err != nil {
		return nil, err
	}
	classify := &journal.Classifier{Has: func(path string) bool {
		e, _ := f.lookup(to, path)
		return e.Kind.Held()
	}}
	var gitDirs []string
	for _, d := range found {
		if !d.real() {
			continue
		}
		c := journal.Change{Path: d.Path, Order: order}
		if c.Old, err = f.version(d.Old); err != nil {
			return nil, err
		}
		if c.New, err = f.version(d.New); err != nil {
			return nil, err
		}
		if classify.Cache(d.Path) {
			c.Flags |= journal.InCache
		}
		changes = append(changes, c)
		if dir, part := classify.Git(d.Path); part == journal.GitRef && !slices.Contains(gitDirs, dir) {
			gitDirs = append(gitDirs, dir)
			before, _ := journal.Refs(storedFolder{f, from, dir})
			after, _ := journal.Refs(storedFolder{f, to, dir})
			for _, ref := range journal.RefChanges(dir, before, after) {
				ref.Order = order
				changes = append(changes, ref)
			}
		}
	}
	return changes, nil
}

// storedFolder is a git folder in a snapshot.
type storedFolder struct {
	*forest
	tree Hash
	dir  string
}

func (s storedFolder) Open(name string) (*os.File, error) {
	e, err := s.lookup(s.tree, join(s.dir, name))
	if err != nil || e.Kind != File {
		return nil, fs.ErrNotExist
	}
	data, err := s.object(e.Hash)
	if err != nil {
		return nil, err
	}
	return memoryFile(data)
}

func (s storedFolder) List(name string) (names []string) {
	e, _ := s.lookup(s.tree, join(s.dir, name))
	entries, _ := s.entries(e)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

// readFolder is a git folder whose files a function reads.
type readFolder struct {
	read func(path string) []byte
	dir  string
}

func (r readFolder) Open(name string) (*os.File, error) {
	if data := r.read(join(r.dir, name)); data != nil {
		return memoryFile(data)
	}
	return nil, fs.ErrNotExist
}

func (readFolder) List(string) []string { return nil }

func memoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("checkpoint", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "checkpoint")
	if _, err := f.WriteAt(data, 0); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// inDotGit reports whether git apply would refuse a path: one with a segment
// .git, or in the git folder outside the workspace.
func inDotGit(path string) bool {
	return strings.HasPrefix(path, "/") || strings.Contains(path, ".git") && slices.Contains(strings.Split(path, "/"), ".git")
}
