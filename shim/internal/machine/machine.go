// Package machine is a session's state and the events that it publishes.
package machine

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"realm/shim/tool"
	"realm/spec"
)

var allowed = map[tool.State][]tool.State{
	tool.Unbound:    {tool.Connecting},
	tool.Connecting: {tool.Active, tool.Error, tool.Stopping},
	tool.Active:     {tool.Degraded, tool.Error, tool.Stopping},
	tool.Degraded:   {tool.Active, tool.Error, tool.Stopping},
	tool.Error:      {tool.Connecting, tool.Stopping},
	tool.Stopping:   {tool.Unbound},
}

const (
	// patience is how long a listener may take before the next one is served.
	patience = 250 * time.Millisecond
	// recentEvents are kept for a listener that asks for them.
	recentEvents = 64
)

// Position is the state with the transition that led to it.
type Position struct {
	State  tool.State
	Reason string
	At     time.Time
	// Left is closed at the next transition.
	Left <-chan struct{}
}

// Machine is safe for concurrent use.
type Machine struct {
	sessionID string
	report    func(error)

	// publishing orders the events, and is taken before mu. A listener may read
	// the position but not start a transition.
	publishing sync.Mutex
	listeners  []*listener
	recent     []tool.Event

	mu       sync.Mutex
	position Position
	left     chan struct{}
}

type listener struct {
	hear func(tool.Event) error
	// busy holds a token while hear runs, so that it never runs twice at once.
	busy chan struct{}
}

// New returns a machine in Unbound. report gets the listeners' errors, after
// all have been served.
func New(sessionID string, report func(error)) *Machine {
	m := &Machine{sessionID: sessionID, report: report, left: make(chan struct{})}
	m.position = Position{State: tool.Unbound, Reason: "no workspace", At: time.Now().UTC(), Left: m.left}
	return m
}

// Position returns where the machine is.
func (m *Machine) Position() Position {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.position
}

// Transition commits a change of state and publishes it, or changes nothing.
func (m *Machine) Transition(to tool.State, reason string) error {
	m.publishing.Lock()
	defer m.publishing.Unlock()

	m.mu.Lock()
	from, now := m.position.State, time.Now().UTC()
	if !slices.Contains(allowed[from], to) {
		m.mu.Unlock()
		return spec.Errorf(spec.RealmInvalidTransition, "a session cannot go from %s to %s", from, to)
	}
	close(m.left)
	m.left = make(chan struct{})
	m.position = Position{State: to, Reason: reason, At: now, Left: m.left}
	m.mu.Unlock()

	m.publish(tool.Event{Type: tool.EventTransition, SessionID: m.sessionID, From: from, To: to, Reason: reason, At: now})
	return nil
}

// Deny publishes a refusal.
func (m *Machine) Deny(e *spec.Error) {
	m.publishing.Lock()
	defer m.publishing.Unlock()
	m.publish(tool.Event{Type: tool.EventDenial, SessionID: m.sessionID, Code: e.Code, Reason: e.Reason, Hint: e.Hint, At: time.Now().UTC()})
}

// Subscribe adds a listener, and returns the events that came just before.
func (m *Machine) Subscribe(hear func(tool.Event) error) (recent []tool.Event, cancel func()) {
	l := &listener{hear: hear, busy: make(chan struct{}, 1)}
	m.publishing.Lock()
	defer m.publishing.Unlock()
	m.listeners = append(m.listeners, l)
	return slices.Clone(m.recent), func() {
		m.publishing.Lock()
		defer m.publishing.Unlock()
		m.listeners = slices.DeleteFunc(m.listeners, func(other *listener) bool { return other == l })
	}
}

func (m *Machine) publish(e tool.Event) {
	m.recent = append(m.recent[max(0, len(m.recent)+1-recentEvents):], e)
	var errs []error
	for i, l := range m.listeners {
		if err := l.serve(e); err != nil {
			errs = append(errs, fmt.Errorf("listener %d: %w", i, err))
		}
	}
	if err := errors.Join(errs...); err != nil {
		m.report(err)
	}
}

func (l *listener) serve(e tool.Event) error {
	select {
	case l.busy <- struct{}{}:
	default:
		return errors.New("missed an event while stalled on an earlier one")
	}
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("panic: %v", r)
			}
			<-l.busy
			done <- err
		}()
		err = l.hear(e)
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(patience):
		return errors.New("stalled")
	}
}
