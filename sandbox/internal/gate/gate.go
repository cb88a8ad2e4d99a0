// Package gate makes every change that a command asks for in the workspace.
//
// Landlock denies commands those changes, and a seccomp listener hands each
// changing call to a thread of the shim. That thread reads the arguments once,
// resolves them in the command's own view, asks the arbiter, and makes the call
// itself, on descriptors and with no more rights than the command has.
//
// It trusts nothing of the caller's: its memory, names and descriptors may all
// change at any moment. A call is left to the kernel only where Landlock would
// stop it if they did.
package gate

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/change"
)

// Config describes one container to the gate.
type Config struct {
	// Supervisor is the supervisor's pid on the host. Commands share its root folder and its ids.
	Supervisor int
	// Granted are the folders inside where Landlock lets commands write.
	Granted []string
	Arbiter change.Arbiter
	// Data is zero where a cgroup caps memory.
	Data DataLimit
	// Bind binds a socket from inside the container, resolving name from the folder dir. The
	// kernel keeps the name as the socket's address, so it must be one that is valid inside.
	Bind func(socket, dir int, name string, umask int) error
}

// Gate serves the listeners of one container.
type Gate struct {
	Config
	// root is the container's, and own is this process's /proc/self/fd.
	root, own int
	rights    rights
	// supervisorInside is the supervisor's pid in the container.
	supervisorInside int

	locks   locks
	callers callers
	stages  stages
	deep    deepFiles

	mu        sync.Mutex
	listeners []*listener
	failure   error
	closed    atomic.Bool
	workers   sync.WaitGroup
}

// New fails if this host would not let the gate act for the container's processes.
func New(config Config) (_ *Gate, err error) {
	g := &Gate{Config: config, root: -1, own: -1}
	g.locks.changed.L = &g.locks.mu
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	const folder = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	if g.root, err = unix.Open(fmt.Sprintf("/proc/%d/root", config.Supervisor), folder, 0); err != nil {
		return nil, fmt.Errorf("open the container's root: %w", err)
	}
	if g.own, err = unix.Open("/proc/self/fd", folder, 0); err != nil {
		return nil, err
	}
	if g.rights, err = rightsOf(config.Supervisor); err != nil {
		return nil, err
	}
	probed := make(chan error)
	go func() { probed <- g.probe() }()
	return g, <-probed
}

// probe checks, with the supervisor as a stand-in for a command, that the host lets the gate
// take a command's ids and read its memory and descriptors. It never unlocks its thread, so the
// thread and its changed ids end with the goroutine.
func (g *Gate) probe() error {
	runtime.LockOSThread()
	if err := g.rights.adopt(); err != nil {
		return fmt.Errorf("take the commands' ids: %w", err)
	}
	g.rights.asCaller()
	c, err := openCaller(g.Supervisor)
	if err != nil {
		return err
	}
	defer c.close()
	// Nothing is mapped at address 0, so EFAULT shows that the read was allowed.
	if _, errno := c.read(0, make([]byte, 1)); errno != unix.EFAULT {
		return fmt.Errorf("this host does not let Realm read a command's arguments (process_vm_readv: %w)", errno)
	}
	fd, errno := c.descriptor(2)
	if errno != 0 {
		return fmt.Errorf("this host does not let Realm take a command's descriptors (pidfd_getfd: %w)", errno)
	}
	g.supervisorInside = c.pidInside
	return unix.Close(fd)
}

// Serve takes over fd, the seccomp listener of a thread that is confined by Filter and Ruleset.
// It answers the trapped calls until no process uses that filter any more.
func (g *Gate) Serve(fd int) error {
	if name, _ := readlink(g.own, itoa(fd)); name != "anon_inode:seccomp notify" {
		unix.Close(fd)
		return errors.New("the descriptor is no seccomp listener")
	}
	// Linux 6.6 and later can switch straight to the other side, on the same core.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	l := &listener{gate: g, fd: fd, wake: make(chan struct{}), ended: make(chan struct{}), threads: map[int]bool{}}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed.Load() {
		unix.Close(fd)
		return errors.New("the write gate is closed")
	}
	g.listeners = append(g.listeners, l)
	l.recruit()
	return nil
}

// Err says why the gate has stopped serving a listener, whose calls now fail.
func (g *Gate) Err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.failure
}

func (g *Gate) fail(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed.Load() {
		g.failure = fmt.Errorf("the write gate has stopped, so commands can change nothing: %w", err)
	}
}

// Flush commits the staged files that commands have closed, and drops the cached callers. It is
// called when a command has exited.
func (g *Gate) Flush() {
	g.flushStages()
	g.callers.clear()
}

// closeLimit bounds the wait for a thread that is stuck in a file system.
const closeLimit = time.Second

// Close ends the serving. Every later call of a command fails with ENOSYS.
func (g *Gate) Close() {
	g.mu.Lock()
	again, listeners := g.closed.Swap(true), slices.Clone(g.listeners)
	g.mu.Unlock()
	if again {
		return
	}
	for _, l := range listeners {
		l.end()
	}
	g.flushStages()
	released := make(chan struct{})
	go func() {
		g.workers.Wait()
		g.callers.clear()
		unix.Close(g.root)
		unix.Close(g.own)
		close(released)
	}()
	select {
	case <-released:
	case <-time.After(closeLimit):
	}
}

// granted reports whether Landlock lets a command write at a path inside.
func (g *Gate) granted(inside string) bool {
	return within(inside, "/proc") || slices.ContainsFunc(g.Granted, func(dir string) bool { return within(inside, dir) })
}

// Handles reports whether every write at a path inside has to pass the gate.
func (g *Gate) Handles(inside string) bool {
	return !g.granted(inside) && !slices.ContainsFunc(g.Granted, func(dir string) bool { return spec.Within(dir, inside) })
}

// within is spec.Within without an allocation.
func within(path, dir string) bool {
	return len(path) >= len(dir) && path[:len(dir)] == dir && (len(path) == len(dir) || path[len(dir)] == '/' || dir == "/")
}
