// Package supervisor is the container's resident PID 1. It starts commands for
// the shim, which it trusts, and exits when the shim's socket closes; the
// kernel then ends everything else in the pid namespace.
package supervisor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/wire"
)

type supervisor struct {
	conn *wire.Conn
	// spawned wakes the reaper when it has no children to wait for.
	spawned chan struct{}

	// mu is held from before a fork until its reply is sent, so that the reaper
	// knows every pid and an exit never overtakes its start.
	mu       sync.Mutex
	commands map[uint64]*command
	running  map[int]*command
	// shutdown is the request to answer once no child is left.
	shutdown uint64
}

// Run serves the shim on descriptor 3 until it goes away.
func Run() error {
	conn, err := wire.NewConn(os.NewFile(3, "shim"))
	if err != nil {
		return fmt.Errorf("supervisor: %w", err)
	}
	ignoreSignals()
	// Orphans come to PID 1 anyway; this serves where an engine's process is PID 1.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("supervisor: %w", err)
	}
	reserveThreads()
	s := &supervisor{conn: conn, spawned: make(chan struct{}, 1), commands: map[uint64]*command{}, running: map[int]*command{}}
	go s.reap()
	// A command can stall a spawn by stopping the child before its exec, so the
	// loop that must notice the shim's end does no work itself.
	requests := make(chan wire.Request, 1024)
	go func() {
		for request := range requests {
			s.handle(request)
		}
	}()
	for {
		var request wire.Request
		switch fds, err := conn.Receive(&request, wire.MaxRequest); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("supervisor: %w", err)
		case request.Op == wire.Bind:
			go s.bind(request, fds)
		default:
			requests <- request
		}
	}
}

// reserveThreads makes now the threads that Go will want later. It would die
// of being refused one during a fork storm, and it keeps those it has.
func reserveThreads() {
	runtime.GOMAXPROCS(1)
	const spare = 6
	var locked, done sync.WaitGroup
	locked.Add(spare)
	for range spare {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}

func (s *supervisor) handle(r wire.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r.Op {
	case wire.Spawn:
		s.start(r.ID, r.Command)
	case wire.Confine:
		s.confine(r)
	case wire.Count:
		s.reply(wire.Reply{ID: r.ID, Value: len(processes())})
	case wire.Shutdown:
		// An interactive shell ignores SIGTERM but not a hang-up, and a stopped
		// process acts on neither.
		for _, c := range s.running {
			if c.terminal {
				_ = unix.Kill(-c.pid, unix.SIGHUP)
			}
		}
		_ = unix.Kill(-1, unix.SIGTERM)
		_ = unix.Kill(-1, unix.SIGCONT)
		s.shutdown = r.ID
		s.wakeReaper()
	case wire.Socket:
		fd, err := unix.Socket(r.Arg, r.Type|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, r.Protocol)
		if err != nil {
			s.reply(wire.Reply{ID: r.ID, Errno: errnoOf(err)})
			return
		}
		s.reply(wire.Reply{ID: r.ID}, fd)
		unix.Close(fd)
	default:
		if c := s.commands[r.ID]; c != nil {
			s.control(c, r)
		}
	}
}

// reply ends the supervisor if the shim cannot be told: it would wait for ever.
func (s *supervisor) reply(r wire.Reply, fds ...int) {
	if err := s.conn.Send(r, fds...); err != nil {
		fmt.Fprintln(os.Stderr, "supervisor:", err)
		os.Exit(1)
	}
}

func (s *supervisor) wakeReaper() {
	select {
	case s.spawned <- struct{}{}:
	default:
	}
}

// reap is the one loop that waits, for commands and orphans alike.
func (s *supervisor) reap() {
	for {
		// WNOWAIT keeps the pid from being reused until the table has let go of it.
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT, nil); errors.Is(err, unix.ECHILD) {
			s.mu.Lock()
			if s.shutdown != 0 {
				s.reply(wire.Reply{ID: s.shutdown})
			}
			s.mu.Unlock()
			<-s.spawned
			continue
		}
		s.mu.Lock()
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		// A child that made the supervisor its tracer is reported on stopping too.
		if c := s.running[pid]; c != nil && !status.Stopped() {
			delete(s.running, pid)
			if c.endsTree {
				// The kernel does not reuse a pid while a session has it for its id.
				killTree(pid)
			}
			s.reply(wire.Reply{ID: c.id, Exited: true, Value: int(status)})
		}
		s.mu.Unlock()
	}
}

func errnoOf(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EIO
}
