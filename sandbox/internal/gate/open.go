package gate

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"realm/spec/change"
)

// open serves truncate too, as an open for writing whose descriptor the caller never gets.
func (w *worker) open(r *request) unix.Errno {
	// leave says that this open may be left to the kernel, where Landlock judges it.
	// Landlock would not stop an O_TRUNC on a read-only open, so that one never is.
	leave := r.verb == doOpen && (r.flags&unix.O_TRUNC == 0 || r.flags&unix.O_ACCMODE == unix.O_WRONLY || r.flags&unix.O_ACCMODE == unix.O_RDWR)
	// Landlock allows writing to this path, so it need not be resolved.
	if leave && r.at.unsafePath == "/dev/null" {
		return proceed
	}
	if r.flags&tmpfile != 0 {
		return w.openNameless(r)
	}
	k := &walk{worker: w}
	s, errno := k.start(r.at)
	creates := r.flags&unix.O_CREAT != 0
	if errno == 0 && s.slash && creates && !s.dots() {
		return cmp.Or(s.searchable(), unix.EISDIR)
	}
	if errno == 0 && (r.at.follow || s.slash) {
		s, errno = k.followFor(s, creates)
	} else if errno == 0 && s.entry == "" {
		// The name is a link in /proc/self/fd, and the flags forbid following it.
		return proceedOr(leave, unfollowed(r.flags))
	}
	if errno == 0 && (s.slash || s.dots()) {
		// The name asks for a folder, and no folder can be opened for writing.
		if _, errno = k.step(s); errno == 0 && exclusive(r.flags) {
			return unix.EEXIST
		} else if errno == 0 || s.slash && creates && !s.dots() {
			return cmp.Or(s.searchable(), proceedOr(leave, unix.EISDIR))
		}
	}
	if errno == 0 {
		errno = w.lock(leave, &s)
	}
	if errno != 0 {
		return errno
	}
	return w.openLocked(r, &s, leave)
}

// exclusive reports whether an open must make its file. O_EXCL alone does not ask that.
func exclusive(flags int) bool { return flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0 }

// unfollowed is the kernel's answer to an open that meets a link and may not follow it.
func unfollowed(flags int) unix.Errno {
	switch {
	case exclusive(flags):
		return unix.EEXIST
	case flags&unix.O_DIRECTORY != 0:
		return unix.ENOTDIR
	}
	return unix.ELOOP
}

func proceedOr(leave bool, errno unix.Errno) unix.Errno {
	if leave {
		return proceed
	}
	return errno
}

func (w *worker) openLocked(r *request, s *spot, leave bool) unix.Errno {
	c := &change.Change{Op: change.Write, At: s.place(), Mode: r.mode, Truncate: r.flags&unix.O_TRUNC != 0 || r.verb == doTruncate && r.length == 0}
	guarded := s.guarded()
	switch {
	case !s.exists && r.flags&unix.O_CREAT == 0:
		return unix.ENOENT
	case !s.exists:
		c.Op = change.Create
	case exclusive(r.flags):
		return unix.EEXIST
	case s.is(unix.S_IFDIR):
		return unix.EISDIR
	case r.flags&unix.O_DIRECTORY != 0:
		return unix.ENOTDIR
	case s.is(unix.S_IFLNK) && r.at.follow && s.entry != "":
		// The entry became a link after it was resolved, so start over.
		return alone
	case r.verb == doTruncate && !s.is(unix.S_IFREG):
		return unix.EINVAL
	case s.is(unix.S_IFLNK):
		return unix.ELOOP
	case leave && r.flags&unix.O_ACCMODE == unix.O_RDONLY:
		// The file exists, so O_CREAT does nothing and this open only reads.
		return proceed
	case s.is(unix.S_IFIFO), s.is(unix.S_IFSOCK):
		guarded = false
	case !s.is(unix.S_IFREG), within(s.inside, "/proc"):
		// What a device or a file of /proc does depends on who opens it.
		return proceedOr(leave, unix.EACCES)
	}
	fd, staged := -1, false
	errno := w.permitted(guarded, c, func(stage *change.Stage) (errno unix.Errno) {
		if staged = stage != nil; staged {
			fd, errno = w.openStaged(r, s, stage)
		} else {
			fd, errno = w.openSpot(s, r.flags, r.mode)
		}
		if errno == 0 && r.verb == doTruncate {
			errno = w.truncate(fd, r.length)
			unix.Close(fd)
		}
		return errno
	})
	switch {
	case r.flags&unix.O_NONBLOCK == 0 && (errno == unix.EWOULDBLOCK || errno == unix.ENXIO && s.is(unix.S_IFIFO)):
		return w.pause()
	case errno != 0:
		return errno
	case r.verb == doTruncate:
		w.first = w.flushStages
		return 0
	}
	w.deep.note(s, fd, w.locks.moves.Load())
	// A staged file counts as finished only when nobody has it open for writing, and a program
	// cannot be run until then either. For those two, close the gate's own descriptor before the
	// caller goes on.
	return w.hand(fd, r.flags, staged || s.exists && s.stat.Mode&0o111 != 0 || !s.exists && r.mode&0o111 != 0)
}

// openSpot opens the very file that was ruled on, or creates one if there was none. It never
// blocks: where an open would wait for a FIFO's reader or for a lease, it fails.
func (w *worker) openSpot(s *spot, flags int, mode uint32) (fd int, errno unix.Errno) {
	var err error
	ours := flags | unix.O_CLOEXEC | unix.O_NOCTTY
	switch {
	case !s.exists:
		errno = w.masked(func() error {
			fd, err = unix.Openat(s.fd, s.entry, ours|unix.O_EXCL, mode)
			return err
		})
		if errno == unix.EEXIST && flags&unix.O_EXCL == 0 {
			return -1, again
		}
		return fd, errno
	case s.entry != "":
		// Reopen the entry from an O_PATH descriptor. Opening it by name would need O_NOFOLLOW,
		// which F_GETFL would then show to a caller that did not ask for it.
		if fd, errno = (&walk{worker: w}).step(*s); errno != 0 {
			return -1, again
		}
		var st unix.Stat_t
		if unix.Fstat(fd, &st) != nil || inodeOf(&st) != inodeOf(&s.stat) {
			return -1, again
		} else if flags&unix.O_NOFOLLOW != 0 {
			return openExisting(s.fd, s.entry, flags)
		}
	default:
		fd = s.fd
	}
	return w.reopen(fd, flags)
}

// reopen opens a file anew from a descriptor of any kind.
func (g *Gate) reopen(held, flags int) (int, unix.Errno) {
	return openExisting(g.own, itoa(held), flags&^unix.O_NOFOLLOW)
}

func openExisting(dir int, entry string, flags int) (int, unix.Errno) {
	fd, err := unix.Openat(dir, entry, flags&^(unix.O_CREAT|unix.O_EXCL)|unix.O_CLOEXEC|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags); err != nil {
			unix.Close(fd)
		}
	}
	return fd, errnoOf(err)
}

// openNameless serves O_TMPFILE. Such a file is ruled on when it gets a name.
func (w *worker) openNameless(r *request) unix.Errno {
	s, errno := w.file(r.at)
	if errno == 0 {
		errno = w.lock(true, &s)
	}
	if errno != 0 {
		return errno
	}
	var fd int
	if errno := w.masked(func() (err error) {
		fd, err = unix.Openat(s.fd, ".", r.flags|unix.O_CLOEXEC, r.mode)
		return err
	}); errno != 0 {
		return errno
	}
	return w.hand(fd, r.flags, r.mode&0o111 != 0)
}

// hand gives the caller fd and closes the gate's copy. With closeFirst the caller waits until
// that copy is closed, since a program cannot be run while anyone has it open for writing. A
// file that is not executable needs no such wait: it needs a chmod before it can run, and that
// waits for the path's lock.
func (w *worker) hand(fd, flags int, closeFirst bool) unix.Errno {
	if w.retire(); !closeFirst {
		w.locks.handOver(&w.claim)
	}
	theirs, errno := w.listener.give(w.call.id, fd, flags&unix.O_CLOEXEC != 0, !closeFirst)
	unix.Close(fd)
	if errno != 0 {
		return errno
	}
	if closeFirst {
		w.listener.answer(w.call.id, theirs, 0)
	}
	return answered
}

// truncate applies the caller's limit on a file's size, as the kernel would.
func (w *worker) truncate(fd int, length int64) unix.Errno {
	var st unix.Stat_t
	if limit, ok := w.caller.limit("Max file size"); ok && uint64(length) > limit && unix.Fstat(fd, &st) == nil && length > st.Size {
		_ = unix.Tgkill(w.caller.pid, w.caller.tid, unix.SIGXFSZ)
		return unix.EFBIG
	}
	return errnoOf(unix.Ftruncate(fd, length))
}

const (
	longestPause = 10 * time.Millisecond
	// restart is the kernel's ERESTARTSYS: with a signal pending it repeats the
	// call or fails it with EINTR, as the handler asks.
	restart unix.Errno = 512
)

// pause has an open that would block try again shortly. Once the gate has received a call, only
// SIGKILL wakes the caller. So pause checks for the caller's pending signals, and interrupts the
// call as the kernel would.
func (w *worker) pause() unix.Errno {
	status := w.caller.readStatus()
	blocked := field(status, "SigBlk", 16)
	shared := field(status, "ShdPnd", 16) &^ blocked
	switch {
	case !w.listener.valid(w.call.id):
		return answered
	case field(status, "SigPnd", 16)&^blocked != 0, shared != 0 && field(status, "Threads", 10) == 1:
		return restart
	case shared&w.pending != 0:
		// A signal for the whole process has been pending since the last pause, so no other
		// thread is taking it. Return EINTR and not restart: if the kernel did not pick this
		// thread for the signal, the program would see ERESTARTSYS itself.
		return unix.EINTR
	}
	w.waits, w.pending = w.waits+1, shared
	w.first = func() { time.Sleep(min(time.Duration(w.waits)*time.Millisecond, longestPause)) }
	return again
}
