package gate

import (
	"golang.org/x/sys/unix"

	"realm/spec/change"
)

// This file has the calls that add, remove or move a name. A call that is bound to fail gets the
// kernel's error without asking the arbiter, so `mkdir -p .vscode` on a folder that exists is
// not reported as a refused change.

// vacant returns 0 if the entry can be made, and otherwise the error that the kernel would give.
func (s *spot) vacant(isDir bool) unix.Errno {
	switch {
	case s.exists:
		return unix.EEXIST
	case s.slash && !isDir:
		return unix.ENOENT
	}
	return 0
}

// lockEntry resolves and locks a name that a call makes or removes.
func (w *worker) lockEntry(n name) (spot, unix.Errno) {
	s, errno := w.entry(n)
	switch {
	case errno != 0:
	case s.entry == "" || s.dots():
		errno = proceed
	default:
		errno = w.lock(true, &s)
	}
	return s, errno
}

func (w *worker) create(r *request) unix.Errno {
	s, errno := w.lockEntry(r.at)
	if errno == 0 {
		errno = s.vacant(r.verb == doMkdir)
	}
	if errno == unix.EEXIST && r.verb == doBind {
		return unix.EADDRINUSE
	} else if errno != 0 {
		return errno
	}
	c := &change.Change{Op: change.Mknod, At: s.place(), Mode: r.mode}
	switch kind := r.mode & unix.S_IFMT; {
	case r.verb == doBind:
		return w.bind(r, &s, c)
	case r.verb == doMkdir:
		c.Op = change.Mkdir
	case r.verb == doSymlink:
		c.Op, c.Target = change.Symlink, r.text
	case kind == unix.S_IFREG:
		c.Op = change.Create
	case kind == unix.S_IFCHR || kind == unix.S_IFBLK:
		return unix.EPERM
	}
	return w.permitted(s.guarded(), c, func(stage *change.Stage) unix.Errno {
		switch {
		case stage != nil:
			// A ruling that stages the file wants to judge content, which only an open brings. Any
			// other way to make the file is refused.
			return unix.EACCES
		case r.verb == doSymlink:
			return errnoOf(unix.Symlinkat(r.text, s.fd, s.entry))
		case r.verb == doMkdir:
			return w.masked(func() error { return unix.Mkdirat(s.fd, s.entry, r.mode) })
		}
		return w.masked(func() error { return unix.Mknodat(s.fd, s.entry, r.mode, 0) })
	})
}

// bind makes a unix socket at s. There is no bindat, so the kernel resolves the name a second
// time. A name with no link and no ".." is passed as given: Landlock denies changes to every
// folder on its way and no other call is running, so it still leads to s. Any other name is cut
// to its last segment, and bound from s's folder.
func (w *worker) bind(r *request, s *spot, c *change.Change) unix.Errno {
	if !w.claim.alone {
		return alone
	}
	socket, errno := w.keep(w.caller.descriptor(r.socket))
	if errno != 0 {
		return errno
	}
	dir, name := s.fd, s.entry
	if s.plain {
		dir, name = s.from, r.at.unsafePath
	}
	c.Mode = unix.S_IFSOCK | 0o777
	return w.permitted(s.guarded(), c, func(*change.Stage) unix.Errno {
		return errnoOf(w.Bind(socket, dir, name, w.caller.umask()))
	})
}

func (w *worker) link(r *request) unix.Errno {
	from, errno := w.file(r.from)
	if errno != 0 {
		return errno
	}
	to, errno := w.entry(r.at)
	if errno != 0 {
		return errno
	} else if to.entry == "" || to.dots() {
		return proceed
	}
	if errno = w.lock(true, &from, &to); errno == 0 {
		errno = to.vacant(false)
	}
	switch {
	case errno != 0:
		return errno
	case from.guarded() != to.guarded():
		return unix.EXDEV
	}
	// The kernel refuses to link a folder, so that needs no ruling.
	c := &change.Change{Op: change.Link, At: to.place(), From: from.place()}
	return w.permitted(to.guarded() && !from.is(unix.S_IFDIR), c, func(*change.Stage) unix.Errno {
		return errnoOf(unix.Linkat(w.own, itoa(from.fd), to.fd, to.entry, unix.AT_SYMLINK_FOLLOW))
	})
}

func (w *worker) unlink(r *request) unix.Errno {
	s, errno := w.lockEntry(r.at)
	switch wantsDir := r.flags == unix.AT_REMOVEDIR; {
	case errno != 0:
		return errno
	case !s.guarded():
	case !s.exists:
		return unix.ENOENT
	case s.slash && !wantsDir && !s.is(unix.S_IFDIR):
		return unix.ENOTDIR
	case wantsDir != s.is(unix.S_IFDIR), wantsDir && hasEntries(&s):
		// The kernel refuses these, with an error that depends on the folder's mode.
		// Nothing can turn them into a removal while the path is locked.
		return errnoOf(unix.Unlinkat(s.fd, s.spelled(), r.flags))
	}
	return w.permitted(s.guarded(), &change.Change{Op: change.Remove, At: s.place()}, func(*change.Stage) unix.Errno {
		defer w.locks.moves.Add(1)
		return errnoOf(unix.Unlinkat(s.fd, s.spelled(), r.flags))
	})
}

// hasEntries reports whether a folder is known not to be empty. Removing such a folder must fail
// with ENOTEMPTY and not with a refusal: git tries to remove the parents of each file that it deletes.
func hasEntries(s *spot) bool {
	dir, err := unix.Openat(s.fd, s.entry, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	var listing [512]byte
	n, _ := unix.Getdents(dir, listing[:])
	_, count, _ := unix.ParseDirent(listing[:max(n, 0)], 1, nil)
	return count > 0
}

func (w *worker) rename(r *request) unix.Errno {
	var from, to spot
	for _, end := range []struct {
		*spot
		name
	}{{&from, r.from}, {&to, r.at}} {
		var errno unix.Errno
		if *end.spot, errno = w.entry(end.name); errno == 0 {
			errno = end.searchable()
		}
		if errno != 0 {
			return errno
		}
	}
	if from.entry == "" || to.entry == "" || from.dots() || to.dots() {
		return proceed
	}
	c := &change.Change{Op: change.Rename}
	switch errno := w.lock(true, &from, &to); {
	case errno == unix.ENAMETOOLONG && len(from.entry) <= unix.NAME_MAX && !from.exists:
		return unix.ENOENT
	case errno != 0:
		return errno
	case from.guarded() != to.guarded():
		return unix.EXDEV
	case !from.exists, r.flags == unix.RENAME_EXCHANGE && !to.exists:
		return unix.ENOENT
	case r.flags == unix.RENAME_NOREPLACE && to.exists:
		return unix.EEXIST
	case w.holdsMount(&from), w.holdsMount(&to):
		return unix.EBUSY
	case r.flags == unix.RENAME_EXCHANGE:
		c.Op = change.Exchange
	}
	c.From, c.At = from.place(), to.place()
	return w.permitted(to.guarded() && !movesNothing(c, &from, &to), c, func(*change.Stage) unix.Errno {
		defer w.locks.moves.Add(1)
		return errnoOf(unix.Renameat2(from.fd, from.spelled(), to.fd, to.spelled(), uint(r.flags)))
	})
}

// holdsMount reports whether the workspace or a mount lies below a spot. Renaming the spot would
// move that mount to a path that the arbiter does not know.
func (w *worker) holdsMount(s *spot) bool {
	return s.is(unix.S_IFDIR) && w.Arbiter.Holds(s.inside)
}

// movesNothing reports whether the kernel will refuse a rename whose paths are
// locked, or leave two names of one file as they are.
func movesNothing(c *change.Change, from, to *spot) bool {
	switch {
	case within(from.inside, to.inside), within(to.inside, from.inside):
		return true
	case !to.exists:
		return false
	case inodeOf(&to.stat) == inodeOf(&from.stat):
		return true
	}
	return c.Op == change.Rename && (from.is(unix.S_IFDIR) != to.is(unix.S_IFDIR) || to.is(unix.S_IFDIR) && hasEntries(to))
}
