package session

import (
	"context"
	"time"

	"realm/sandbox"
	"realm/shim/tool"
	"realm/spec"
)

// probeLimit is how long the supervisor may take to answer. It shares its CPU
// quota with the workload, so it can be slow without being stuck.
const probeLimit = 3 * time.Second

func errStopping() error { return spec.Errorf(spec.RealmStopping, "the session is ending") }

// errDegraded keeps the cause's own next step, where it has one.
func errDegraded(err error) error {
	cause := spec.Classify(err, spec.RealmNotActive)
	return spec.Errorf(spec.RealmNotActive, "the sandbox is degraded: %s", cause.Reason).WithHint("%s", cause.Hint)
}

// inactive returns the refusal that the state calls for, or nil in the active
// state. The caller holds mu.
func (s *Session) inactive() error {
	switch at := s.machine.Position(); {
	case at.State == tool.Active:
		return nil
	case s.ctx.Err() != nil:
		return errStopping()
	case at.State == tool.Unbound:
		return spec.Errorf(spec.RealmUnbound, "the session has no workspace")
	case at.State == tool.Connecting:
		return spec.Errorf(spec.RealmNotActive, "the sandbox is still starting").WithHint("call again, or raise toolQueueMs")
	case at.State == tool.Degraded:
		return errDegraded(s.failure)
	default:
		return spec.Errorf(spec.RealmNotActive, "the sandbox is in state %s: %s", at.State, at.Reason)
	}
}

// Active waits up to toolQueueMs for a start under way, gives a degraded
// session the chance to recover, and returns the container or the state's
// refusal. The caller has a Hold.
func (s *Session) Active(ctx context.Context) (*sandbox.Sandbox, error) {
	switch at := s.machine.Position(); at.State {
	case tool.Connecting:
		select {
		case <-at.Left:
		case <-ctx.Done():
		case <-time.After(milliseconds(s.Policy().ToolQueueMs)):
		}
	case tool.Degraded:
		s.Probe(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.inactive(); err != nil {
		return nil, err
	}
	return s.box, nil
}

// Guarded is Active for a command: every guard is up to date when it returns
// a container.
func (s *Session) Guarded(ctx context.Context) (*sandbox.Sandbox, error) {
	box, err := s.Active(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.checkGuards(ctx); err != nil {
		s.noteHealth(ctx, box, err)
		return nil, errDegraded(err)
	}
	return box, nil
}

func (s *Session) checkGuards(ctx context.Context) error {
	if err := s.Workspace().Check(); err != nil {
		return err
	}
	for _, g := range s.guards {
		if err := g.Check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Probe checks the container and its guards, and moves between the active and
// degraded states to match.
func (s *Session) Probe(ctx context.Context) {
	s.mu.Lock()
	box := s.box
	if box == nil || s.ctx.Err() != nil {
		s.mu.Unlock()
		return
	}
	// Not a Hold: watching a session must not keep it from idling out.
	s.calls.Add(1)
	defer s.calls.Done()
	s.mu.Unlock()

	limited, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	err := box.Probe(limited)
	if err == nil {
		err = s.checkGuards(ctx)
	}
	s.noteHealth(ctx, box, err)
}

// noteHealth moves between the active and degraded states, given what a check of box found.
func (s *Session) noteHealth(ctx context.Context, box *sandbox.Sandbox, err error) {
	if err != nil {
		s.AwaitLoss(box)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state := s.state(); {
	case s.box != box || ctx.Err() != nil:
	case state == tool.Active && err != nil:
		s.failure = spec.Classify(err, spec.RealmNotActive)
		_ = s.move(tool.Degraded, s.failure.Reason)
	case state == tool.Degraded && err == nil:
		_ = s.move(tool.Active, "probe passed")
	}
}

// AwaitLoss gives a container that is dying the moment it needs to put the
// session in the error state, so that the caller's next look at the state
// agrees with the failure it has just seen.
func (s *Session) AwaitLoss(box *sandbox.Sandbox) {
	if at := s.machine.Position(); box.Dying() && (at.State == tool.Active || at.State == tool.Degraded) {
		select {
		case <-at.Left:
		case <-time.After(probeLimit):
		}
	}
}
