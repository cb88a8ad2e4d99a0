// Package dispatch is the one way from any surface to the workspace and the
// sandbox. It trusts no parameter: each call is decoded under a closed schema,
// gated by the session's state, and recorded, whether or not it is refused.
package dispatch

import (
	"context"
	"errors"
	"sync/atomic"

	"realm/internal/cause"
	"realm/internal/launch"
	"realm/shim/internal/session"
	"realm/spec"
)

// Dispatcher is safe for concurrent use.
type Dispatcher struct {
	session *session.Session
	tools   map[string]entry
	calls   atomic.Uint64
	// observers are entered in order and left in reverse.
	observers []observer
	jobs      jobs
	agents    agents
}

// gate says which states let a tool run.
type gate int

const (
	// always needs only a bound workspace.
	always gate = iota
	// byMode needs the active state under fail-closed, and warns under advisory.
	byMode
	// active needs the active state, with every guard up to date.
	active
)

type entry struct {
	gate gate
	// userOnly keeps a tool from agents, to whom it is unknown.
	userOnly bool
	// decode checks the parameters, and returns what carries the call out.
	decode func(*Call) (func(context.Context) (any, error), error)
}

// checker is for parameters with rules beyond their types. It runs before the
// gate, and may describe the call for the audit log.
type checker[P any] func(c *Call, params *P) error

// handler carries a call out. It must call admit before it acts.
type handler[P any] func(ctx context.Context, c *Call, params *P) (any, error)

// New returns the dispatcher of s.
func New(s *session.Session) *Dispatcher {
	d := &Dispatcher{session: s}
	d.tools = map[string]entry{
		"exec":       define(entry{gate: active}, d.checkExec, d.exec),
		"job_start":  define(entry{gate: active}, d.checkJobStart, d.jobStart),
		"job_output": define(entry{}, checkJobOutput, d.jobOutput),
		"job_stop":   define(entry{}, nil, d.jobStop),
		"read":       define(entry{}, checkRead, d.read),
		"list":       define(entry{}, checkList, d.list),
		"search":     define(entry{}, checkSearch, d.search),
		"write":      define(entry{gate: byMode}, checkWrite, d.write),
		"edit":       define(entry{gate: byMode}, checkEdit, d.edit),
		"remove":     define(entry{gate: byMode}, checkRemove, d.remove),
		"status":     define(entry{}, nil, d.status),
		cause.Tool:   define(entry{}, nil, d.whyFailed),
		"retry":      define(entry{}, nil, d.retry),

		"diff":             define(entry{}, d.checkDiff, d.diff),
		"undo":             define(entry{}, d.checkUndo, d.undo),
		"history":          define(entry{}, d.checkHistory, d.history),
		"checkpoint":       define(entry{userOnly: true}, checkCheckpoint, d.checkpoint),
		"checkpoint_calls": define(entry{userOnly: true}, nil, d.checkpointCalls),

		"fork_new":    define(entry{userOnly: true}, d.checkFork, d.forkNew),
		"fork_status": define(entry{userOnly: true}, d.checkFork, d.forkStatus),
		"fork_diff":   define(entry{userOnly: true}, d.checkForkDiff, d.forkDiff),
		"fork_accept": define(entry{userOnly: true}, d.checkForkAccept, d.forkAccept),

		"allow":   define(entry{userOnly: true}, checkAllow, d.allow),
		"revoke":  define(entry{userOnly: true}, checkRevoke, d.revoke),
		"reload":  define(entry{userOnly: true}, checkKeyEnv, d.reload),
		"forward": define(entry{userOnly: true}, checkForward, d.forward),

		launch.Prepare:   define(entry{gate: active, userOnly: true}, checkAgent, d.prepareAgent),
		launch.Summarize: define(entry{userOnly: true}, nil, d.summarizeAgent),

		"approve":        define(entry{userOnly: true}, nil, d.approve),
		"approve_answer": define(entry{userOnly: true}, nil, d.approveAnswer),

		"why_path":           define(entry{userOnly: true}, checkWhyPath, d.whyPath),
		"quarantine_list":    define(entry{userOnly: true}, nil, d.quarantineList),
		"quarantine_restore": define(entry{userOnly: true}, nil, d.quarantineRestore),
	}
	d.observers = []observer{d.checkpointed, d.hearMarks, d.watchEgress, d.watchUnsigned, d.guardPaths}
	return d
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
	return value, d.aimHints(value, d.conclude(c, err))
}

func (d *Dispatcher) run(ctx context.Context, c *Call) (any, error) {
	t, ok := d.tools[c.Tool]
	if !ok || t.userOnly && !c.User {
		return nil, spec.Errorf(spec.SchemaInvalid, "there is no tool named %.64q", c.Tool).
			WithHint("check the name; if Realm was upgraded, run `realmctl down` to end the older shim")
	}
	carryOut, err := t.decode(c)
	if err != nil {
		return nil, err
	}
	if err := d.pass(ctx, c, t.gate); err != nil {
		return nil, err
	}
	return carryOut(ctx)
}

func (d *Dispatcher) pass(ctx context.Context, c *Call, g gate) (err error) {
	switch g {
	case always:
	case active:
		c.box, err = d.session.Guarded(ctx)
	case byMode:
		if _, err = d.session.Active(ctx); err != nil && d.session.Policy().Mode == spec.Advisory {
			c.Warning, err = "written without an active sandbox, as the policy's mode is advisory: "+spec.Classify(err, spec.Internal).Reason, nil
		}
	}
	return err
}

// define completes a table entry with its parameters' type. check may be nil.
func define[P any](e entry, check checker[P], handle handler[P]) entry {
	e.decode = func(c *Call) (func(context.Context) (any, error), error) {
		params := new(P)
		if len(c.Params) > 0 {
			if err := spec.Decode(c.Params, params); err != nil {
				return nil, err
			}
		}
		if check != nil {
			if err := check(c, params); err != nil {
				return nil, err
			}
		}
		return func(ctx context.Context) (any, error) { return handle(ctx, c, params) }, nil
	}
	return e
}
