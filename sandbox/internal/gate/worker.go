package gate

import (
	"golang.org/x/sys/unix"

	"realm/spec/change"
)

// The outcomes of a call that are no error number.
const (
	// proceed leaves the call to the kernel, and so to Landlock.
	proceed unix.Errno = 1<<16 + iota
	// answered means that the caller has its result.
	answered
	// again releases the call's locks and descriptors, and resolves its names anew.
	again
	// alone is like again, but the next attempt runs while no other call is under way.
	alone
)

// maxAttempts bounds how often a ruling or a racing rename can have a call start over.
const maxAttempts = 64

// worker is one gate thread, and the call that it is serving.
type worker struct {
	*Gate
	listener *listener
	call     notification
	caller   *caller

	// opened are closed, and claim is released, after each attempt.
	opened []int
	claim  claim
	// first is what to do before the next attempt.
	first func()
	// waits counts the call's pauses, and pending holds the process-wide signals that were
	// pending at the last one.
	waits   int
	pending uint64
	buffer  [unix.PathMax]byte
	// retired says that retire has run, and receivesNext what it decided.
	retired, receivesNext bool
}

func (w *worker) handle() {
	w.retired = false
	errno := w.serve()
	if w.retire(); errno != answered {
		w.listener.answer(w.call.id, 0, errno)
	}
}

// retire puts the caller back in the cache, and decides whether this thread will receive the
// next call. It must run before the answer, since the caller's next call can arrive before this
// thread runs again. That call then finds the cached caller, and this thread already counted as
// a receiver, so no third thread is woken.
func (w *worker) retire() {
	if w.retired {
		return
	}
	if w.caller != nil {
		w.callers.put(w.caller)
	}
	w.retired, w.caller = true, nil
	if w.receivesNext = w.listener.receiving.Load() < receivers; w.receivesNext {
		w.listener.receiving.Add(1)
	}
}

func (w *worker) serve() unix.Errno {
	var err error
	if w.caller, err = w.callers.take(int(w.call.tid)); err != nil {
		return errnoOf(err)
	}
	if w.call.number == unix.SYS_CLONE {
		w.makeRoom()
		return proceed
	}
	r, errno := decode(w.call.number, &w.call.args, w.caller, &w.buffer)
	// The caller could have died while its arguments were read, and its pid gone to another
	// process. The arguments are the caller's only if the notification is still valid, which is
	// checked below.
	if errno != 0 || r.verb == doNothing {
		return errno
	} else if !w.listener.valid(w.call.id) {
		return answered
	}
	// The caller may have just closed a staged file, and now rename or reopen it. Commit
	// such files first, so that this call finds their content.
	w.flushStages()
	w.claim.alone, w.claim.touches, w.waits, w.pending = false, r.verb == doTouch, 0, 0
	for attempt := 0; attempt < maxAttempts+w.waits; attempt++ {
		if w.claim.alone {
			// Lock before the names are resolved, so that no folder on their way can be moved.
			w.locks.acquire(&w.claim)
		}
		w.rights.asCaller()
		errno = w.attempt(&r)
		w.rights.asShim()
		for _, fd := range w.opened {
			unix.Close(fd)
		}
		w.opened = w.opened[:0]
		w.locks.release(&w.claim)
		if first := w.first; first != nil {
			w.first = nil
			first()
		}
		if errno == alone {
			w.claim.alone = true
		} else if errno != again {
			return errno
		}
	}
	return unix.EAGAIN
}

func (w *worker) attempt(r *request) unix.Errno {
	switch r.verb {
	case doLeave:
		return proceed
	case doOpen, doTruncate:
		return w.open(r)
	case doMkdir, doMknod, doSymlink, doBind:
		return w.create(r)
	case doLink:
		return w.link(r)
	case doUnlink:
		return w.unlink(r)
	case doRename:
		return w.rename(r)
	}
	return w.setAttribute(r)
}

// keep has fd closed when the attempt ends.
func (w *worker) keep(fd int, errno unix.Errno) (int, unix.Errno) {
	if errno == 0 {
		w.opened = append(w.opened, fd)
	}
	return fd, errno
}

// permitted asks the arbiter about a change in the workspace or a mount, and
// calls perform unless it is refused. The change's paths are locked.
func (w *worker) permitted(guarded bool, c *change.Change, perform func(*change.Stage) unix.Errno) unix.Errno {
	if !guarded {
		return perform(nil)
	}
	c.Actor, c.Alone = change.Actor{Call: w.caller.mark(), Pid: w.caller.pid}, w.claim.alone
	w.rights.asShim()
	ruling := w.Arbiter.Rule(c)
	switch w.first = ruling.First; {
	case ruling.Errno != 0:
		return ruling.Errno
	case ruling.Alone:
		return alone
	case ruling.First != nil:
		return again
	}
	w.rights.asCaller()
	errno := perform(ruling.Stage)
	if ruling.Done != nil {
		w.rights.asShim()
		ruling.Done(errno == 0)
		w.rights.asCaller()
	}
	return errno
}

// masked runs a call that makes a file, under the caller's umask. The gate cannot mask the mode
// itself, since the kernel ignores the umask in a folder that has a default ACL.
func (w *worker) masked(create func() error) unix.Errno {
	unix.Umask(w.caller.umask())
	defer unix.Umask(restingUmask)
	return errnoOf(create())
}
