package dispatch

import (
	"context"

	"realm/hostfs/checkpoint"
	"realm/hostfs/fork"
	"realm/hostfs/quarantine"
	"realm/sandbox/egress"
	"realm/shim/internal/job"
	"realm/shim/internal/session"
	"realm/shim/internal/statedir"
	"realm/spec"
)

// Request is a call that is not yet on record. Its methods look, lock and
// reserve. None may change the workspace, the container or the grants, and
// whatever could is returned [Sealed]. What they open or lock is released when
// the call's action has returned.
type Request struct {
	*Call
	// Root, Origin and Fork are the session's.
	Root, Origin, Fork string

	session  *session.Session
	jobs     *job.Table
	deferred []func()
}

func (r *Request) onReturn(release func()) { r.deferred = append(r.deferred, release) }

// Policy returns the policy in force, which must not be changed.
func (r *Request) Policy() *spec.Policy { return r.session.Policy() }

// Questions lists the connections that wait for the user's answer.
func (r *Request) Questions() []egress.Question { return r.session.Network().Proxy.Questions() }

// Quarantined returns the record of one item in quarantine.
func (r *Request) Quarantined(unsafeID string) (quarantine.Record, error) {
	return r.session.Paths().Quarantine.Get(unsafeID)
}

// MakeRoom frees the history's reserve if the disk is full, so that the call
// that would mend that can have its audit lines.
func (r *Request) MakeRoom() { r.session.Checkpoints().MakeRoom() }

// History opens the workspace's history.
func (r *Request) History() (Sealed[*checkpoint.History], error) {
	history, err := r.session.Checkpoints().History()
	return Sealed[*checkpoint.History]{history}, err
}

// Undo is an undo that has been planned.
type Undo struct {
	Sealed[*checkpoint.Undo]
	Plan *checkpoint.Plan
	// Acts is false for a dry run, and where nothing is to be restored.
	Acts bool
}

// PlanUndo locks the whole workspace and the history. A refusal may come with a Plan.
func (r *Request) PlanUndo(ctx context.Context, request checkpoint.Request) (Undo, error) {
	history, err := r.session.Checkpoints().History()
	if err != nil {
		return Undo{}, err
	}
	if err := r.Lock(ctx, "."); err != nil {
		return Undo{}, err
	}
	request.Alone = r.session.Alone
	undo, err := history.PlanUndo(ctx, request)
	r.onReturn(undo.Close)
	return Undo{Sealed[*checkpoint.Undo]{undo}, undo.Plan(), undo.Acts()}, err
}

// Fork is an open fork of the workspace.
type Fork struct {
	Sealed[*fork.Fork]
	Record statedir.Fork
}

// Plan compares the fork with the workspace, and changes neither.
func (f Fork) Plan(ctx context.Context, r fork.Request) (*fork.Plan, error) {
	return f.value.Plan(ctx, r)
}

// OpenFork opens a fork for comparing it with the workspace.
func (r *Request) OpenFork(name string) (Fork, error) {
	record, err := r.session.Dir.Fork(r.Origin, name)
	if err != nil {
		return Fork{}, err
	}
	return r.openFork(record)
}

// LockFork is OpenFork for an accept. It holds the fork's lock against a drop,
// and the workspace's against an undo, which also writes the fork's ledger.
func (r *Request) LockFork(ctx context.Context, name string) (Fork, error) {
	record, err := r.session.Dir.Fork(r.Origin, name)
	if err != nil {
		return Fork{}, err
	}
	held, err := record.Lock()
	if err != nil {
		return Fork{}, err
	}
	r.onReturn(func() { held.Close() })
	if err := r.Lock(ctx, "."); err != nil {
		return Fork{}, err
	}
	return r.openFork(record)
}

func (r *Request) openFork(record statedir.Fork) (Fork, error) {
	f, err := r.session.OpenFork(record)
	if err != nil {
		return Fork{}, err
	}
	r.onReturn(func() { f.Close() })
	return Fork{Sealed[*fork.Fork]{f}, record}, nil
}

// ReserveJob takes a place in the table of jobs, and notes the handle in Detail.
// The place is given back unless the action keeps the job.
func (r *Request) ReserveJob() (Sealed[*job.Job], error) {
	j, err := r.jobs.Reserve()
	if err == nil {
		r.Detail["handle"] = j.Handle
		r.onReturn(func() { r.jobs.DropUnlessKept(j) })
	}
	return Sealed[*job.Job]{j}, err
}

// FindJob looks a job up, and notes its handle in Detail.
func (r *Request) FindJob(unsafeHandle string) (Sealed[*job.Job], error) {
	j, err := r.jobs.Find(unsafeHandle)
	if err == nil {
		r.Detail["handle"] = j.Handle
	}
	return Sealed[*job.Job]{j}, err
}
