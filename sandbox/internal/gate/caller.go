package gate

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MarkBase marks processes with the tool call that started them: their soft RLIMIT_LOCKS is
// MarkBase plus that call's number. The kernel has not used that limit since Linux 2.4, and
// every descendant inherits it, however it detaches itself.
const MarkBase = 1 << 60

// caller is a thread in the container that made a trapped call. The descriptors held here keep
// referring to that thread, even if its id is reused.
type caller struct {
	tid, pid             int
	tidInside, pidInside int
	proc, status, pidfd  int
	// call is the number of the tool call that started the thread; see MarkBase. It is read on
	// first need, and marked says that it has been.
	call   uint64
	marked bool
	text   [2048]byte
}

func openCaller(tid int) (_ *caller, err error) {
	c := &caller{tid: tid, status: -1, pidfd: -1}
	if c.proc, err = unix.Open("/proc/"+itoa(tid), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	if c.status, err = unix.Openat(c.proc, "status", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		c.close()
		return nil, err
	}
	status := c.readStatus()
	c.pid, c.pidInside, c.tidInside = int(field(status, "Tgid", 10)), int(field(status, "NStgid", 10)), int(field(status, "NSpid", 10))
	if c.pid == 0 || c.pidInside == 0 {
		c.close()
		return nil, fmt.Errorf("cannot read the status of process %d", tid)
	}
	return c, nil
}

func (c *caller) close() {
	for _, fd := range []int{c.proc, c.status, c.pidfd} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

func (c *caller) readStatus() []byte {
	// A user with many groups has a longer status.
	for buffer := c.text[:]; ; buffer = make([]byte, 4*len(buffer)) {
		if n, _ := unix.Pread(c.status, buffer, 0); n < len(buffer) {
			return buffer[:max(n, 0)]
		}
	}
}

// line returns what follows a name in /proc/PID/status. The kernel escapes any
// newline in the process's own name, so no line can be forged.
func line(status []byte, name string) []byte {
	_, rest, _ := bytes.Cut(status, []byte("\n"+name+":"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return value
}

// field returns the last number on a line, or 0.
func field(status []byte, name string, base int) uint64 {
	value := line(status, name)
	n, _ := strconv.ParseUint(string(value[bytes.LastIndexByte(value, '\t')+1:]), base, 64)
	return n
}

// umask reads the caller's umask from /proc each time. The gate could instead trap the umask
// call and remember the value, but a signal could then fail that call with EINTR, which no
// program expects.
func (c *caller) umask() int {
	n, _ := unix.Pread(c.status, c.text[:128], 0)
	if len(line(c.text[:max(n, 0)], "Umask")) == 0 {
		return 0o777
	}
	return int(field(c.text[:n], "Umask", 8))
}

// limit returns the soft limit with a name from /proc/PID/limits, and false if there is none.
func (c *caller) limit(name string) (uint64, bool) {
	fd, err := unix.Openat(c.proc, "limits", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, c.text[:])
	_, rest, _ := bytes.Cut(c.text[:max(n, 0)], []byte(name))
	soft, _, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	value, err := strconv.ParseUint(string(soft), 10, 64)
	return value, err == nil
}

// CallOf returns the number of the tool call that started a process, or 0. It takes the
// process's folder in /proc.
func CallOf(folder string) uint64 {
	proc, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(proc)
	return (&caller{proc: proc}).mark()
}

func (c *caller) mark() uint64 {
	if !c.marked {
		if value, ok := c.limit("Max file locks"); ok && value > MarkBase {
			c.call = value - MarkBase
		}
		c.marked = true
	}
	return c.call
}

func (c *caller) read(address uint64, into []byte) (int, unix.Errno) {
	local := unix.Iovec{Base: &into[0], Len: uint64(len(into))}
	remote := unix.RemoteIovec{Base: uintptr(address), Len: len(into)}
	n, _, errno := unix.Syscall6(unix.SYS_PROCESS_VM_READV, uintptr(c.tid), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	return max(int(n), 0), errno
}

// descriptor returns a copy of one of the caller's descriptors, or its working folder for AT_FDCWD.
func (c *caller) descriptor(theirs int) (int, unix.Errno) {
	var err error
	if theirs == unix.AT_FDCWD {
		theirs, err = unix.Openat(c.proc, "cwd", unix.O_PATH|unix.O_CLOEXEC, 0)
		return theirs, errnoOf(err)
	}
	if c.pidfd < 0 {
		// Before Linux 6.9 only a process has a pidfd. Its threads share its descriptors.
		const pidfdThread = unix.O_EXCL
		if c.pidfd, err = unix.PidfdOpen(c.tid, pidfdThread); err != nil {
			c.pidfd, err = unix.PidfdOpen(c.pid, 0)
		}
		// If the caller has died and its pid was reused, the pidfd is another process's. So
		// check afterwards that the caller is alive.
		if err != nil || !c.alive() {
			return -1, cmp.Or(errnoOf(err), unix.ESRCH)
		}
	}
	fd, err := unix.PidfdGetfd(c.pidfd, theirs, 0)
	return fd, errnoOf(err)
}

func (c *caller) alive() bool { return unix.Faccessat(c.proc, "status", unix.F_OK, 0) == nil }

// maxCallers bounds the descriptors that are kept for threads between their calls.
const maxCallers = 32

// callers caches the threads that are between calls. A thread makes one call at a time, so the
// worker that takes an entry needs no lock to use it.
type callers struct {
	mu   sync.Mutex
	idle map[int]*caller
}

func (cs *callers) take(tid int) (*caller, error) {
	cs.mu.Lock()
	c := cs.idle[tid]
	delete(cs.idle, tid)
	cs.mu.Unlock()
	if c != nil && c.alive() {
		return c, nil
	} else if c != nil {
		c.close()
	}
	return openCaller(tid)
}

func (cs *callers) put(c *caller) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.idle == nil {
		cs.idle = map[int]*caller{}
	}
	// The thread may have made its next call already, and been given a new entry.
	evicted := cs.idle[c.tid]
	if evicted == nil && len(cs.idle) >= maxCallers {
		for _, evicted = range cs.idle {
			break
		}
	}
	if evicted != nil {
		delete(cs.idle, evicted.tid)
		evicted.close()
	}
	cs.idle[c.tid] = c
}

func (cs *callers) clear() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.idle {
		c.close()
	}
	clear(cs.idle)
}

func itoa(n int) string { return strconv.Itoa(n) }

// errnoOf converts an error of package unix, which never wraps its Errno.
func errnoOf(err error) unix.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := err.(unix.Errno); ok { //nolint:errorlint // As above.
		return errno
	}
	return unix.EIO
}
