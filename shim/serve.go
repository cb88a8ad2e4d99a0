// Package shim is the process that owns one workspace's session. It trusts
// whoever can connect to its socket, which is the same user and nothing inside
// the container. Programs talk to it through package client.
package shim

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"realm/sandbox"
	"realm/shim/internal/dispatch"
	"realm/shim/internal/session"
	"realm/shim/internal/statedir"
	"realm/shim/internal/tools"
	"realm/shim/tool"
)

// The starter hands these over, so that no client has to poll for a socket.
const (
	lockFD     = 3
	listenerFD = 4
)

// lastWords is how long clients get to read their final replies and hang up.
const lastWords = 100 * time.Millisecond

type server struct {
	session    *session.Session
	dispatcher *dispatch.Dispatcher

	mu          sync.Mutex
	connections int
	// vacant has a token whenever the last connection has just closed.
	vacant chan struct{}
	// closed is closed once the listener is.
	closed chan struct{}
}

// Serve runs the session of a workspace, or of its fork, until it ends: in an
// engine's container, or if that is nil in one of its own.
func Serve(stateDir, workspace, fork string, container *sandbox.Hosted) error {
	closeInherited()
	// The kernel tells the umask only in exchange for another.
	umask := unix.Umask(0o077)
	unix.Umask(umask)
	lock, socket := os.NewFile(lockFD, "lock"), os.NewFile(listenerFD, "listener")
	listener, err := net.FileListener(socket)
	if err != nil {
		return fmt.Errorf("serve needs the descriptors that realmctl hands it: %w", err)
	}
	socket.Close()

	dir := statedir.Dir(stateDir)
	s := &server{session: session.New(dir, workspace, fork, uint32(umask)), vacant: make(chan struct{}, 1), closed: make(chan struct{})}
	if container != nil {
		s.session.Host(container)
	}
	s.dispatcher = dispatch.New(s.session, tools.Table())
	go s.accept(listener.(*net.UnixListener))
	go func() {
		defer close(s.closed)
		<-s.session.Finished()
		// `run` returns now, and the next command must not take this for a live
		// session: one in a subfolder would get this whole workspace. Without a
		// listener, a client that comes now waits for the lock instead.
		_ = statedir.ClearHolder(lock)
		_ = listener.Close()
	}()
	s.run()
	<-s.closed
	err = dir.Unlock(s.session.Key, lock)
	for deadline := time.After(lastWords); s.connected(); {
		select {
		case <-s.vacant:
		case <-deadline:
			return err
		}
	}
	return err
}

// closeInherited closes what the starter had open without close-on-exec, apart
// from what it meant to hand over. A pipe that stayed open here would keep its
// reader from ever seeing the end. Go marks all of this process's own.
func closeInherited() {
	unix.CloseOnExec(lockFD)
	unix.CloseOnExec(listenerFD)
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > listenerFD && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

// Reap clears away what dead shims left in a state folder.
func Reap(stateDir string) { session.Reap(statedir.Dir(stateDir)) }

func (s *server) run() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	for {
		select {
		case <-s.session.Ended():
			return
		case sig := <-signals:
			go s.session.Destroy("signal: " + sig.String())
		case <-s.vacant:
			// Its starter was refused, or died before asking for anything.
			if !s.connected() && s.session.Snapshot().State == tool.Unbound {
				go s.session.Destroy("no client")
			}
		}
	}
}

func (s *server) connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections > 0
}

func (s *server) count(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connections += change; s.connections == 0 {
		select {
		case s.vacant <- struct{}{}:
		default:
		}
	}
}

func (s *server) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			// Out of descriptors, most likely; some will come free.
			logrus.WithError(err).Warn("accept")
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if err := statedir.SameUser(conn); err != nil {
			logrus.WithError(err).Warn("refused a connection")
			conn.Close()
			continue
		}
		s.count(+1)
		s.serve(conn)
	}
}
