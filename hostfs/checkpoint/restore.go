package checkpoint

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/journal"
	"realm/spec"
)

// maxSingleSyncs is where syncing the whole file system becomes the quicker way.
const maxSingleSyncs = 64

// restoration makes the changes of a plan. The journal hears of each change, and so
// keeps whatever the undo replaces.
type restoration struct {
	*planner
	observer hostfs.Observer
	// modes has what each folder is to end with. Until then it is writable.
	modes map[string]hostfs.Attributes
	// opened has the folders that are known to be writable.
	opened map[string]bool
}

func (r *restoration) on(path string, do func(*hostfs.Place) error) error {
	if err := r.step(); err != nil {
		return err
	}
	p, err := r.roots.Observed(path, r.observer)
	if err != nil {
		return err
	}
	defer p.Close()
	return do(p)
}

// change is on, for a path whose folder has to be writable.
func (r *restoration) change(path string, do func(*hostfs.Place) error) error {
	if err := cmp.Or(r.ctx.Err(), r.openFolder(cmp.Or(parent(path), self))); err != nil {
		return err
	}
	return r.on(path, do)
}

// reopen gives unreadable folders their modes back, so that the next plan can look into
// them. It ignores failures, since that plan meets them again.
func (r *restoration) reopen(modes map[string]journal.Version) {
	for path, v := range modes {
		_ = r.on(path, func(p *hostfs.Place) error { return p.RestoreAttributes(v.Attributes) })
	}
}

// run clears the way from the leaves up, then makes from the top down. Objects
// come before the refs and the index that name them.
func (r *restoration) run() (err error) {
	var done atomic.Int64
	defer r.request.Progress.every(func() string { return fmt.Sprintf("restoring: %d of %d paths", done.Load(), len(r.work)) })()
	defer func() { err = cmp.Or(err, r.closeFolders()) }()
	var ahead, after []*slot
	for _, s := range r.work {
		if _, part := r.classify.Git(s.path); s.want.Kind != Dir && (part == journal.GitRef || part == journal.GitIndex || part == journal.GitState) {
			after = append(after, s)
		} else {
			ahead = append(ahead, s)
		}
	}
	if err := r.parkBlocked(); err != nil {
		return err
	}
	// What is in the way goes first. A folder that only has to be gone waits for
	// the files that are moved out of it.
	for _, s := range slices.Backward(r.work) {
		if r.goes(s) && (s.disk.Kind != Dir && (s.want.Kind == Absent || s.want.Kind == Dir || s.movedHere()) || s.disk.Kind == Dir && r.inTheWay(s.path)) {
			if err := r.remove(s); err != nil {
				return err
			}
		}
	}
	for _, s := range slices.Concat(ahead, after) {
		if done.Add(1); s.want.Kind != Absent {
			// Judge each path again as its turn comes. What this undo has made so far can change the
			// verdict: a folder's config is protected only once it has HEAD, objects and refs.
			if err := r.judge(s); err != nil {
				return err
			}
			if err := r.change(s.path, func(p *hostfs.Place) error { return r.make(p, s) }); err != nil {
				return err
			}
		}
	}
	for _, s := range slices.Backward(r.work) {
		if r.goes(s) && s.disk.Kind == Dir {
			if err := r.remove(s); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *restoration) goes(s *slot) bool {
	return s.disk.Kind != Absent && !s.stays() && !r.leaving[s.path]
}

// inTheWay reports whether something is to take the place of path, or of a folder above it.
func (r *restoration) inTheWay(path string) bool {
	for ; path != ""; path = parent(path) {
		if s := r.slots[path]; s != nil && s.want.Kind != Absent && !s.stays() {
			return true
		}
	}
	return false
}

// parkBlocked gives a name of its own to each file that is to be moved from a
// place that something else needs, as when two were swapped.
func (r *restoration) parkBlocked() error {
	for _, s := range r.work {
		if !s.movedHere() || !r.inTheWay(s.want.at) {
			continue
		}
		source, name := r.slots[s.want.at], "realm-undo-"+rand.Text()
		if source.path[0] == '/' {
			name = r.roots.Git.Root() + "/" + name
		}
		if err := r.change(name, func(p *hostfs.Place) error { return r.move(p, source.path, source.disk) }); err != nil {
			return err
		}
		s.want.at, source.disk = name, item{}
	}
	return nil
}

func (r *restoration) move(to *hostfs.Place, from string, what item) error {
	return r.change(from, func(p *hostfs.Place) error {
		if p.Stat == nil || journal.VersionOf(p).Kind != what.Kind {
			return errChanged(from)
		}
		return to.MoveHere(p)
	})
}

// openFolder lets the owner write in a folder, such as one of Go's module cache.
func (r *restoration) openFolder(dir string) error {
	if r.opened[dir] {
		return nil
	}
	r.opened[dir] = true
	if r.roots.Git != nil && dir[0] == '/' && !within(dir, r.roots.Git.Root()) {
		return nil
	}
	return r.on(dir, func(p *hostfs.Place) error {
		if !p.Is(unix.S_IFDIR) || p.Stat.Mode&0o700 == 0o700 {
			return nil
		}
		if _, planned := r.modes[dir]; !planned {
			r.modes[dir] = journal.VersionOf(p).Attributes
		}
		return p.Chmod(os.FileMode(p.Stat.Mode&0o777 | 0o700))
	})
}

func (r *restoration) closeFolders() (err error) {
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(r.modes))) {
		err = cmp.Or(err, r.on(dir, func(p *hostfs.Place) error {
			if !p.Is(unix.S_IFDIR) {
				return nil
			}
			return p.RestoreAttributes(r.modes[dir])
		}))
	}
	return err
}

func errChanged(path string) error {
	return spec.Errorf(spec.LockConflict, "%q was changed while it was being restored", path)
}

// asPlanned fails unless p has nothing, or what the plan saw. The host takes none of Realm's locks.
func asPlanned(p *hostfs.Place, s *slot) error {
	if now := journal.VersionOf(p); p.Stat != nil && (now.Kind != s.disk.Kind || now.Stamp != s.disk.Stamp || now.Text != s.disk.Text) {
		return errChanged(s.path)
	}
	return nil
}

func (r *restoration) remove(s *slot) error {
	return r.change(s.path, func(p *hostfs.Place) error {
		if err := asPlanned(p, s); err != nil {
			return err
		}
		err := p.Unlink()
		// The host or a command has put a file in the folder since the plan was made, so the
		// folder stays.
		if errors.Is(err, unix.ENOTEMPTY) && s.want.Kind == Absent {
			return nil
		} else if err == nil {
			// Forget the mode of a folder that is removed. A link may later stand above its path,
			// and the chmod would then fail.
			delete(r.modes, s.path)
			s.disk = item{}
		}
		return err
	})
}

func (r *restoration) make(p *hostfs.Place, s *slot) error {
	want := &s.want
	if want.Kind == Dir {
		r.modes[s.path] = want.Attributes
	}
	switch {
	case s.movedHere():
		if err := r.move(p, want.at, *want); err != nil || want.Kind != File {
			return err
		}
		return r.on(s.path, func(p *hostfs.Place) error {
			if journal.VersionOf(p).Mode == want.Mode {
				return nil
			}
			return p.RestoreAttributes(want.Attributes)
		})
	case want.Kind == Dir && p.Stat != nil:
		return p.Require(unix.S_IFDIR)
	case want.Kind == Dir:
		return p.RestoreFolder(want.Attributes)
	}
	if err := asPlanned(p, s); err != nil {
		return err
	}
	switch {
	case s.stays():
		return p.RestoreAttributes(want.Attributes)
	case want.Kind == Symlink:
		return p.Symlink(want.Text)
	}
	fill := func(f *os.File) error {
		if err := r.step(); err != nil {
			return err
		}
		return r.copyTo(f, want)
	}
	return p.Restore(fill, want.Attributes, func(now *hostfs.Place) error { return cmp.Or(r.step(), asPlanned(now, s)) })
}

func (r *restoration) sync() error {
	if len(r.work) > maxSingleSyncs {
		return unix.Syncfs(int(r.root.Fd()))
	}
	for _, s := range r.work {
		if s.want.Kind == Absent {
			continue
		}
		// What its own mode keeps from being opened is left to the kernel's writeback.
		if err := r.on(s.path, (*hostfs.Place).Sync); err != nil && !errors.Is(err, unix.EACCES) {
			return err
		}
	}
	return nil
}
