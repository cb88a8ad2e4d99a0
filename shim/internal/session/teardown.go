package session

import (
	"errors"
	"os"
	"time"

	"github.com/sirupsen/logrus"

	"realm/sandbox"
	"realm/shim/internal/statedir"
	"realm/shim/tool"
)

const (
	// stopGrace is how long processes have between SIGTERM and SIGKILL.
	stopGrace = 3 * time.Second
	// headStart is about what a client needs to hear that the session has finished, and exit.
	headStart = 2 * time.Millisecond
	// teardownLimit is when the shim exits regardless, which kills everything
	// and leaves the rest to the next start.
	teardownLimit = 5 * time.Second
)

// beginStop enters the stopping state, once. The caller holds mu.
func (s *Session) beginStop(reason string) {
	if s.ctx.Err() != nil {
		return
	}
	if s.workspace != nil {
		_ = s.move(tool.Stopping, reason)
	}
	s.cancel()
}

// Stop ends the container and stays in the stopping state. It can be repeated.
func (s *Session) Stop(reason string) error { return s.stop(reason, (*sandbox.Sandbox).Stop) }

func (s *Session) stop(reason string, end func(*sandbox.Sandbox, time.Duration)) error {
	s.mu.Lock()
	if s.workspace == nil {
		defer s.mu.Unlock()
		return s.move(tool.Stopping, reason)
	}
	s.beginStop(reason)
	s.mu.Unlock()

	s.building.Lock()
	defer s.building.Unlock()
	if s.hosted != nil {
		s.hosted.End(stopGrace)
	}
	// Only a holder of building replaces the container.
	if s.box != nil {
		end(s.box, stopGrace)
	}
	return nil
}

// Destroy stops the session and removes all that it made. It tries every step
// whatever the others did, and can be repeated.
func (s *Session) Destroy(reason string) {
	time.AfterFunc(teardownLimit, s.end)
	defer s.end()
	s.mu.Lock()
	s.beginStop(reason)
	s.life.closed = true
	s.mu.Unlock()
	if s.stop(reason, (*sandbox.Sandbox).Empty) != nil {
		return
	}
	s.calls.Wait()

	s.building.Lock()
	defer s.building.Unlock()
	if s.state() == tool.Unbound {
		return
	}
	s.uninstall(s.box)
	errs := []error{s.Dir.RemoveRecords(s.ID)}
	for _, g := range s.guards {
		errs = append(errs, g.Close())
	}
	if err := errors.Join(append(errs, s.Log.Close(), s.Workspace().Close())...); err != nil {
		logrus.WithError(err).Warn("the teardown was not complete")
	}
	// A client that is told now should get the processor before the removal does.
	s.finish()
	time.Sleep(headStart)
	remove(s.box)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.box, s.containerID = nil, ""
	_ = s.move(tool.Unbound, "no workspace")
}

// Reap clears away what dead shims left. It takes each workspace's lock first,
// so it never touches a live session.
func Reap(dir statedir.Dir) {
	for _, key := range dir.Keys() {
		var lock *os.File
		err := dir.Exclusively(func() (err error) {
			lock, err = dir.TryLock(key)
			return err
		})
		if lock != nil {
			err = errors.Join(err, sandbox.Reap(dir.Container(key)), dir.RemoveRecords(key), dir.Unlock(key, lock))
		}
		if err != nil {
			logrus.WithError(err).Warn("cannot clear away a dead session")
		}
	}
}
