package session

import (
	"context"
	"sync"
	"time"

	"realm/shim/tool"
)

// lifetime is what keeps a session from ending.
type lifetime struct {
	persistent bool
	attached   int
	holds      int
	// closed says that the workspace is being let go, so no call may begin.
	closed bool
	// idle is nil unless the session is persistent and unused.
	idle *time.Timer
}

func (l *lifetime) unused() bool { return l.attached == 0 && l.holds == 0 }

// Attach keeps the session until detach is called. If that ends the session,
// detach returns after the teardown. It can be called more than once.
func (s *Session) Attach() (detach func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errStopping()
	}
	s.life.attached++
	s.armIdle()
	return sync.OnceFunc(func() {
		s.mu.Lock()
		s.life.attached--
		s.mu.Unlock()
		s.Reconsider()
	}), nil
}

// Hold keeps the workspace bound for one call.
func (s *Session) Hold() (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.workspace == nil || s.life.closed {
		return nil, s.inactive()
	}
	s.life.holds++
	s.calls.Add(1)
	s.armIdle()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.life.holds--
		s.calls.Done()
		s.armIdle()
	}, nil
}

// Reconsider ends a session that no client keeps.
func (s *Session) Reconsider() {
	s.mu.Lock()
	s.armIdle()
	over := s.workspace != nil && !s.life.persistent && s.life.attached == 0
	if over {
		s.beginStop("its last client left")
	}
	s.mu.Unlock()
	if over {
		s.Destroy("")
	}
}

// armIdle starts the idle timeout afresh, or stops it. The caller holds mu.
func (s *Session) armIdle() {
	if s.life.idle != nil {
		s.life.idle.Stop()
		s.life.idle = nil
	}
	if !s.life.persistent || !s.life.unused() || s.ctx.Err() != nil || s.hosted != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(milliseconds(s.policy.IdleTimeoutMs), func() {
		busy := s.busy()
		s.mu.Lock()
		current := s.life.idle == timer
		if current && busy {
			s.armIdle()
		} else if current {
			s.beginStop("idle")
		}
		s.mu.Unlock()
		if current && !busy {
			s.Destroy("")
		}
	})
	s.life.idle = timer
}

// busy reports whether a start or a background process is under way.
func (s *Session) busy() bool {
	s.mu.Lock()
	box, starting := s.box, s.started && s.state() == tool.Connecting
	s.mu.Unlock()
	if box == nil {
		return starting
	}
	ctx, cancel := context.WithTimeout(s.ctx, probeLimit)
	defer cancel()
	n, err := box.Processes(ctx)
	// A supervisor that is slow to answer is no proof that nothing runs.
	return n > 0 || err != nil
}
