// Package dispatch is the one way from any surface to the workspace and the
// sandbox. It trusts no parameter: each call is decoded under a closed schema,
// gated by the session's state, and recorded, whether or not it is refused.
//
// A call has two halves. In the first, its tool has a [Request], with which it
// can look and lock but not act. The dispatcher then writes the admission line,
// and only if that succeeds does it make the [Admitted] that holds the session.
// The tools are in another package, and have no other way to reach it.
package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"realm/sandbox"
	"realm/shim/internal/job"
	"realm/shim/internal/session"
	"realm/spec"
)

// Dispatcher is safe for concurrent use.
type Dispatcher struct {
	session *session.Session
	tools   Table
	calls   atomic.Uint64
	jobs    job.Table
}

// New returns the dispatcher of s.
func New(s *session.Session, tools Table) *Dispatcher {
	return &Dispatcher{session: s, tools: tools}
}

// Dispatch runs one call. The value may be set with an error too.
func (d *Dispatcher) Dispatch(ctx context.Context, c *Call) (any, error) {
	release, err := d.session.Hold()
	if err != nil {
		return nil, err
	}
	defer release()
	c.Number = d.calls.Add(1)
	c.ID, c.Detail = d.session.CallID(c.Number), map[string]any{}
	value, err := d.run(ctx, c)
	if errors.Is(err, context.Canceled) {
		err = spec.Errorf(spec.Cancelled, "the call was cancelled")
	}
	if err != nil && !c.admitted {
		d.session.Deny(spec.Classify(err, spec.Internal))
	}
	return value, aimHints(d.session.Fork, value, d.conclude(c, err))
}

// run takes a call through its stages, any of which can refuse it: schema,
// state, plan, admission line, action.
func (d *Dispatcher) run(ctx context.Context, c *Call) (value any, err error) {
	s := d.session
	t, ok := d.tools[c.Tool]
	if !ok || t.access().userOnly && !c.User {
		return nil, spec.Errorf(spec.SchemaInvalid, "there is no tool named %.64q", c.Tool).
			WithHint("check the name; if Realm was upgraded, run `realmctl down` to end the older shim")
	}
	r := &Request{Call: c, Root: s.Root, Origin: s.Origin, Fork: s.Fork, session: s, jobs: &d.jobs}
	defer func() {
		for _, release := range slices.Backward(r.deferred) {
			release()
		}
	}()
	plan, err := t.decode(r)
	if err != nil {
		return nil, err
	}
	box, err := d.require(ctx, c, t.access().needs)
	if err != nil {
		return nil, err
	}
	if t.access().interruptible {
		var finish func(error) error
		ctx, finish = d.untilStopping(ctx)
		defer func() { err = finish(err) }()
	}
	action, err := plan(ctx)
	if err != nil {
		return action.Refused, err
	}
	if err := d.admit(c, action.Durable); err != nil {
		return nil, err
	}
	return action.Run(ctx, &Admitted{Call: c, Session: s, Box: box})
}

// require refuses a call that the session's state does not allow.
func (d *Dispatcher) require(ctx context.Context, c *Call, needs Need) (*sandbox.Sandbox, error) {
	switch {
	case needs == Active:
		return d.session.Guarded(ctx)
	case needs == ByMode, needs == ByModeForAgents && !c.User:
		_, err := d.session.Active(ctx)
		if err == nil || d.session.Policy().Mode != spec.Advisory {
			return nil, err
		}
		c.Warning = "written without an active sandbox, as the policy's mode is advisory: " + spec.Classify(err, spec.Internal).Reason
	}
	return nil, nil
}

// untilStopping returns a context that the session's end cancels. finish
// releases it, and rewords the call's error if that end was its cause.
func (d *Dispatcher) untilStopping(ctx context.Context) (_ context.Context, finish func(error) error) {
	ctx, cancel := context.WithCancel(ctx)
	keep := d.session.OnStopping(cancel)
	return ctx, func(err error) error {
		stopping := !keep()
		if cancel(); stopping && errors.Is(err, context.Canceled) {
			return spec.Errorf(spec.RealmStopping, "the session was ended during the call")
		}
		return err
	}
}
