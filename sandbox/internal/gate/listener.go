package gate

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// receivers is how many threads wait for a call. A signal can fail a call with EINTR until
	// it is received, so one thread must be waiting while another works. The kernel wakes every
	// waiting thread for each call, so more would only cost time.
	receivers = 2
	// spares is how many further threads are kept, asleep, after a burst of calls.
	spares = 6
)

// listener is a seccomp listener with the threads that serve it. Each call
// that waits has a thread, so the sandbox's process limit bounds them.
type listener struct {
	gate *Gate
	fd   int

	receiving, sleeping atomic.Int32
	wake, ended         chan struct{}

	// mu guards the threads' ids, and is taken after Gate.mu.
	mu      sync.Mutex
	threads map[int]bool
	// running also counts the threads that do not know their id yet.
	running int
	over    bool
}

// recruit gets one more thread to receive.
func (l *listener) recruit() {
	l.receiving.Add(1)
	select {
	case l.wake <- struct{}{}:
	default:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.running++
		l.gate.workers.Go(l.serve)
	}
}

// serve receives and handles calls. It never unlocks its thread, so the thread ends with the
// goroutine, and no other goroutine gets its changed ids and umask.
func (l *listener) serve() {
	runtime.LockOSThread()
	tid := unix.Gettid()
	l.mu.Lock()
	l.threads[tid] = true
	l.mu.Unlock()
	defer l.leave(tid)
	if err := l.gate.rights.adopt(); err != nil {
		l.gate.fail(err)
		l.end()
		return
	}
	w := &worker{Gate: l.gate, listener: l}
	for l.receive(&w.call) {
		if l.receiving.Add(-1) == 0 {
			l.recruit()
		}
		if w.handle(); !w.receivesNext && !l.sleep() {
			return
		}
	}
	l.end()
}

// sleep parks a spare thread until recruit wakes it. It returns false if the thread should end instead.
func (l *listener) sleep() bool {
	defer l.sleeping.Add(-1)
	if l.sleeping.Add(1) > spares {
		return false
	}
	select {
	case <-l.wake:
		return true
	case <-l.ended:
		return false
	}
}

func (l *listener) leave(tid int) {
	l.mu.Lock()
	delete(l.threads, tid)
	l.running--
	last := l.running == 0 && l.over
	l.mu.Unlock()
	if last {
		unix.Close(l.fd)
		l.gate.mu.Lock()
		defer l.gate.mu.Unlock()
		l.gate.listeners = slices.DeleteFunc(l.gate.listeners, func(other *listener) bool { return other == l })
	}
}

// end stops the listener's threads. Closing a descriptor does not wake a thread that waits on
// it. So end puts another descriptor at the listener's number and interrupts each thread, whose
// repeated ioctl then fails.
func (l *listener) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over {
		return
	}
	l.over = true
	close(l.ended)
	_ = unix.Dup3(l.gate.own, l.fd, unix.O_CLOEXEC)
	for tid := range l.threads {
		_ = unix.Tgkill(unix.Getpid(), tid, unix.SIGURG)
	}
}

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id         uint64
	tid, flags uint32
	number     int32
	arch       uint32
	address    uint64
	args       [6]uint64
}

func (l *listener) ioctl(request uintptr, arg unsafe.Pointer) (int, unix.Errno) {
	for {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(arg))
		if errno != unix.EINTR {
			return int(n), errno
		}
	}
}

// receive reports false when no more calls will come.
func (l *listener) receive(n *notification) bool {
	for {
		*n = notification{}
		switch _, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n)); errno {
		case 0:
			return true
		case unix.ENOENT:
			// The caller was interrupted, or the last process has gone.
			poll := []unix.PollFd{{Fd: int32(l.fd)}}
			if _, _ = unix.Poll(poll, 0); poll[0].Revents != 0 {
				return false
			}
		default:
			select {
			case <-l.ended:
			default:
				l.gate.fail(errno)
			}
			return false
		}
	}
}

// valid reports whether the caller still waits, and so still has its pid.
func (l *listener) valid(id uint64) bool {
	_, errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return errno == 0
}

// answer ends a call. It can fail only because the caller has died.
func (l *listener) answer(id uint64, value int, errno unix.Errno) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: id, value: int64(value)}
	if errno == proceed {
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	} else {
		response.errno = -int32(errno)
	}
	_, _ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
}

// give installs fd in the caller, and with send makes it the call's result.
func (l *listener) give(id uint64, fd int, closeOnExec, send bool) (int, unix.Errno) {
	add := struct {
		id                           uint64
		flags, source, target, modes uint32
	}{id: id, source: uint32(fd)}
	if send {
		add.flags = unix.SECCOMP_ADDFD_FLAG_SEND
	}
	if closeOnExec {
		add.modes = unix.O_CLOEXEC
	}
	// Block signals: with send, the kernel marks the call as answered before it waits for the
	// caller to take the descriptor. If a signal ended that wait, the call would return 0 and no descriptor.
	all, old := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old)
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) //nolint:errcheck // It fails only for a bad argument.
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
}
