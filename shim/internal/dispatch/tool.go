package dispatch

import (
	"context"

	"realm/spec"
)

// Table has each [Tool] under its name.
type Table map[string]interface {
	access() access
	decode(*Request) (plan func(context.Context) (Action, error), err error)
}

// Need says which of the session's states let a tool run.
type Need int

const (
	// Bound needs only a bound workspace.
	Bound Need = iota
	// ByMode needs the active state under fail-closed, and warns under advisory.
	ByMode
	// ByModeForAgents is Bound for the user, and ByMode for an agent.
	ByModeForAgents
	// Active needs the active state, with every guard up to date. It sets [Admitted.Box].
	Active
)

// Tool describes a tool whose parameters are a P. It has either Run or Plan.
type Tool[P any] struct {
	Needs Need
	// UserOnly keeps the tool from agents, to whom it is unknown.
	UserOnly bool
	// Interruptible has the session's end cancel the call. A tool that can take
	// long, or waits for its client, would otherwise hold up that end. One that
	// runs a command leaves it unset, so that the command gets its grace period.
	Interruptible bool

	// Check is optional, for parameters with rules beyond their types. It comes
	// before the state is looked at, and may describe the call in its Detail.
	Check func(r *Request, params *P) error
	// Run does the work of a tool that has nothing left to refuse.
	Run func(ctx context.Context, a *Admitted, params *P) (any, error)
	// Plan is for a tool that must look at the workspace or take locks before it
	// can be admitted, or whose admission line must be durable.
	Plan func(ctx context.Context, r *Request, params *P) (Action, error)
}

// Action is what a tool's Plan has found to do.
type Action struct {
	// Durable has the admission line reach the disk before Run starts. It is for
	// a change of which a crash must not lose the record.
	Durable bool
	// Run returns the call's value, which may come with an error.
	Run func(ctx context.Context, a *Admitted) (any, error)
	// Refused is the value that comes with Plan's error, if any does.
	Refused any
}

type access struct {
	needs                   Need
	userOnly, interruptible bool
}

func (t Tool[P]) access() access { return access{t.Needs, t.UserOnly, t.Interruptible} }

func (t Tool[P]) decode(r *Request) (func(context.Context) (Action, error), error) {
	params := new(P)
	if len(r.Params) > 0 {
		if err := spec.Decode(r.Params, params); err != nil {
			return nil, err
		}
	}
	if t.Check != nil {
		if err := t.Check(r, params); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context) (Action, error) {
		if t.Plan != nil {
			return t.Plan(ctx, r, params)
		}
		return Action{Run: func(ctx context.Context, a *Admitted) (any, error) { return t.Run(ctx, a, params) }}, nil
	}, nil
}
