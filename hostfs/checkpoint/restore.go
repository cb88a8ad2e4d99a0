package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/store"
	"realm/spec"
)

// maxSingleSyncs is where syncing the whole file system becomes the quicker way.
const maxSingleSyncs = 64

func (e Entry) attributes() hostfs.Attributes {
	return hostfs.Attributes{Mode: e.Mode, UID: e.UID, GID: e.GID}
}

func (h *History) at(path string, do func(*hostfs.Place) error) error {
	if err := h.step(); err != nil {
		return err
	}
	if path == "" {
		path = "."
	}
	p, err := h.workspace.At(path)
	if err != nil {
		return err
	}
	defer p.Close()
	return do(p)
}

// restoration is one pass over a plan's steps.
type restoration struct {
	*History
	// modes has what each folder is to end with. Until then it is writable.
	modes map[string]hostfs.Attributes
	// opened has the folders that are known to be writable.
	opened map[string]bool
}

// restore removes from the leaves up, then makes from the top down. Objects
// come before the refs and the index that name them.
func (h *History) restore(ctx context.Context, steps []Change, progress Progress) (err error) {
	var done atomic.Int64
	defer progress.every(func() string { return fmt.Sprintf("restoring: %d of %d paths", done.Load(), len(steps)) })()
	r := restoration{h, map[string]hostfs.Attributes{}, map[string]bool{}}
	defer func() {
		if err = errors.Join(err, r.closeFolders()); err == nil {
			err = r.sync(steps)
		}
	}()
	run := func(c Change, do func(*hostfs.Place, Change) error) error {
		dir, _ := split(c.Path)
		if err := errors.Join(ctx.Err(), r.openFolder(dir)); err != nil {
			return err
		}
		return r.at(c.Path, func(p *hostfs.Place) error { return do(p, c) })
	}
	for _, c := range slices.Backward(steps) {
		if c.Old.Kind != Absent && (c.New.Kind == Absent || (c.Old.Kind == Dir) != (c.New.Kind == Dir)) {
			if err := run(c, r.remove); err != nil {
				return err
			}
		}
	}
	for _, refs := range []bool{false, true} {
		for _, c := range steps {
			if _, part := inGit(c.Path); refs != ((part == gitRef || part == gitState) && c.New.Kind != Dir) {
				continue
			}
			if done.Add(1); c.New.Kind != Absent {
				if err := run(c, r.make); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// openFolder lets the owner write in a folder, such as one of Go's module cache.
func (r restoration) openFolder(dir string) error {
	if r.opened[dir] {
		return nil
	}
	r.opened[dir] = true
	return r.at(dir, func(p *hostfs.Place) error {
		if !p.Is(unix.S_IFDIR) || p.Stat.Mode&0o700 == 0o700 {
			return nil
		}
		if _, planned := r.modes[dir]; !planned {
			r.modes[dir] = hostfs.Attributes{Mode: p.Stat.Mode & 0o7777, UID: p.Stat.Uid, GID: p.Stat.Gid}
		}
		return p.Chmod(os.FileMode(p.Stat.Mode&0o777 | 0o700))
	})
}

func (r restoration) closeFolders() (err error) {
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(r.modes))) {
		err = errors.Join(err, r.at(dir, func(p *hostfs.Place) error {
			if !p.Is(unix.S_IFDIR) {
				return nil
			}
			return p.RestoreAttributes(r.modes[dir])
		}))
	}
	return err
}

// saved fails unless what is at p is nothing, or what the checkpoint before the
// undo holds. The host and running commands take none of Realm's locks.
func (r restoration) saved(p *hostfs.Place, old Entry) error {
	same := p.Stat == nil
	switch old.Kind {
	case Absent:
	case Dir:
		same = same || p.Is(unix.S_IFDIR)
	case Symlink:
		target, err := p.Readlink()
		same = same || err == nil && store.Sum([]byte(target)) == old.Hash
	case File:
		if f, err := p.Open(); err == nil {
			defer f.Close()
			same = store.Matches(f, old.Hash)
		}
	default:
		same = true
	}
	if !same {
		return spec.Errorf(spec.LockConflict, "%q was changed while it was being restored", p.Path)
	}
	return nil
}

func (r restoration) remove(p *hostfs.Place, c Change) error {
	if err := r.saved(p, c.Old); err != nil {
		return err
	}
	err := p.Unlink()
	// It holds what no checkpoint sees, such as a lock of git's.
	if errors.Is(err, unix.ENOTEMPTY) && c.New.Kind == Absent {
		return nil
	}
	if err == nil {
		// A folder that has gone needs no mode back, and a link may come to stand above it.
		delete(r.modes, c.Path)
	}
	return err
}

func (r restoration) make(p *hostfs.Place, c Change) error {
	switch c.New.Kind {
	case Dir:
		dir := c.Path
		if dir == self {
			dir = ""
		}
		r.modes[dir] = c.New.attributes()
		if p.Stat != nil {
			return p.Require(unix.S_IFDIR)
		}
		return p.RestoreFolder()
	case Symlink:
		target, err := r.store.Read(c.New.Hash)
		if err := errors.Join(err, r.saved(p, c.Old)); err != nil {
			return err
		}
		return p.Symlink(string(target))
	}
	fill := func(f *os.File) error {
		if err := r.step(); err != nil {
			return err
		}
		return r.store.CopyTo(f, c.New.Hash)
	}
	return p.Restore(fill, c.New.attributes(), func(now *hostfs.Place) error { return errors.Join(r.step(), r.saved(now, c.Old)) })
}

func (r restoration) sync(steps []Change) error {
	if len(steps) > maxSingleSyncs {
		return unix.Syncfs(int(r.root.Fd()))
	}
	for _, c := range steps {
		if c.New.Kind == Absent {
			continue
		}
		// What its own mode keeps from being opened is left to the kernel's writeback.
		if err := r.at(c.Path, (*hostfs.Place).Sync); err != nil && !errors.Is(err, unix.EACCES) {
			return err
		}
	}
	return nil
}
