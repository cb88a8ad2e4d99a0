package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/gate"
	"realm/sandbox/internal/wire"
)

// confine puts the thread that starts commands behind the gate. All commands so
// share one Landlock domain, without which they could not trace each other.
func (s *supervisor) confine(r wire.Request) {
	runtime.LockOSThread()
	listener, err := gate.Confine(r.Granted, r.Threads)
	switch {
	case errors.Is(err, gate.ErrHalfConfined):
		fmt.Fprintln(os.Stderr, "supervisor:", err)
		os.Exit(1)
	case err != nil:
		runtime.UnlockOSThread()
		s.reply(wire.Reply{ID: r.ID, Refusal: err.Error()})
	default:
		s.reply(wire.Reply{ID: r.ID}, listener)
		unix.Close(listener)
	}
}

// bind runs on a thread that is not confined. The gate asks for one at a time,
// and nothing else here depends on the working folder or the umask. It must not
// take mu: a spawn that holds it may be waiting for the gate.
func (s *supervisor) bind(r wire.Request, fds []int) {
	err := error(unix.EBADF)
	if len(fds) == 2 {
		unix.Umask(r.Arg)
		if err = unix.Fchdir(fds[1]); err == nil {
			err = errors.Join(bindPath(fds[0], r.Name), unix.Chdir("/"))
		}
	}
	wire.CloseAll(fds)
	reply := wire.Reply{ID: r.ID}
	if err != nil {
		reply.Errno = errnoOf(err)
	}
	s.reply(reply)
}

// bindPath takes any name, where package unix would read a leading @ as abstract.
func bindPath(socket int, name []byte) error {
	address := unix.RawSockaddrUnix{Family: unix.AF_UNIX}
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&address.Path)), len(address.Path)), name)
	if _, _, errno := unix.Syscall(unix.SYS_BIND, uintptr(socket), uintptr(unsafe.Pointer(&address)), unsafe.Sizeof(address)); errno != 0 {
		return errno
	}
	return nil
}
