package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/journal"
	"realm/spec"
)

// maxReopenings bounds how deep unreadable folders may lie within each other.
const maxReopenings = 32

// Request asks for an undo. With neither Step nor To, the last step that
// changed something in Paths is reverted.
type Request struct {
	Call Call
	// Step is the one step, or turn, to revert. To is the checkpoint to return to.
	Step int
	To   string
	// Paths are clean and relative to the workspace. None means all of it.
	Paths         []string
	DryRun, Force bool
	// Confirm is the Token of a plan that the user has agreed to.
	Confirm string
	// Judge, if set, has to allow every change.
	Judge hostfs.Judge
	// Alone, if set, runs the changes while no command makes any.
	Alone    func(func() error) error
	Progress Progress
}

// Undo is an undo that has been planned. It holds the history's lock until Close.
type Undo struct {
	h       *History
	request Request
	unlock  func()
	// planner is nil if the planning failed.
	planner *planner
	// closed are the unreadable folders that must get their mode back before the rest can be planned.
	closed map[string]journal.Version
}

// PlanUndo changes nothing in the workspace. Close must follow, even after an error.
func (h *History) PlanUndo(ctx context.Context, r Request) (*Undo, error) {
	u := &Undo{h: h, request: r, unlock: h.lock()}
	if err := h.accountForCalls(ctx, r.Progress); err != nil {
		return u, err
	}
	return u, u.plan(ctx, 0)
}

// Close lets the history go.
func (u *Undo) Close() { u.unlock() }

// Plan is nil if none could be made. One that is refused says why.
func (u *Undo) Plan() *Plan {
	if u.planner == nil {
		return nil
	}
	return &u.planner.Plan
}

// Acts reports whether there is anything for Run to do.
func (u *Undo) Acts() bool {
	return u.planner != nil && !u.request.DryRun && len(u.planner.work)+len(u.closed) > 0
}

// plan looks at the workspace afresh. round counts the times that folders have been reopened.
func (u *Undo) plan(ctx context.Context, round int) error {
	p, err := u.h.plan(ctx, u.request)
	if err != nil {
		u.planner = nil
		return classified(err, spec.CheckpointFailed)
	}
	if u.planner, u.closed = p, p.closed(); round == maxReopenings {
		u.closed = nil
	}
	switch err := p.judgeAll(); {
	case err != nil || u.request.DryRun:
		return err
	case len(u.closed) > 0:
		// Giving back a mode loses nothing, so conflicts are left to the next round.
		return p.confirmed(u.request, round > 0)
	}
	return p.refusal(u.request, round > 0)
}

// Run makes the changes of an undo that Acts and was not refused, as a step of
// its own. If it is cut short, the same request finishes it.
func (u *Undo) Run(ctx context.Context) (plan *Plan, err error) {
	step := u.h.beginUndo(u.Plan(), u.request)
	defer func() {
		if id := step.End(); id != 0 && plan != nil {
			plan.Step, plan.Saved = id, id-1
		}
		u.h.accountForUndo(context.WithoutCancel(ctx))
	}()
	restoring := func() *restoration {
		return &restoration{planner: u.planner, observer: step.Observer(), modes: map[string]hostfs.Attributes{}, opened: map[string]bool{}}
	}
	for round := 1; len(u.closed) > 0; round++ {
		restoring().reopen(u.closed)
		if err := u.plan(ctx, round); err != nil {
			return u.Plan(), err
		}
	}
	restoration := restoring()
	if u.request.Alone == nil {
		err = restoration.run()
	} else {
		err = u.request.Alone(restoration.run)
	}
	if err == nil {
		err = restoration.sync()
	}
	if err == nil {
		step.Finish()
	} else if !errors.Is(err, context.Canceled) {
		err = spec.Classify(err, spec.IOFailed).WithHint("the undo is unfinished: remove the cause, and run it again")
	}
	return u.Plan(), err
}

func classified(err error, code spec.Code) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return spec.Classify(err, code)
}

func (h *History) beginUndo(plan *Plan, r Request) *journal.Source {
	call := r.Call
	call.Session, call.Undoes, call.Unfinished = h.Session, r.key(), true
	if len(r.Paths) == 0 && plan.Reverted != nil {
		call.Reverts = plan.Reverted.ID
	} else if len(r.Paths) == 0 {
		call.ReturnsTo = plan.Target.ID
	}
	h.journal.Split()
	return h.journal.Begin(Origin{Call: call})
}

func (p *planner) judgeAll() error {
	for _, s := range p.work {
		if err := p.judge(s); err != nil {
			return err
		}
	}
	return nil
}

// judge asks about what is at a path, and about what would be.
func (p *planner) judge(s *slot) error {
	judge, path := p.request.Judge, s.path
	if judge == nil {
		return nil
	} else if filepath.IsAbs(path) {
		path, _ = filepath.Rel(p.roots.Work.Root(), path)
	}
	var asked []hostfs.Object
	for _, it := range []*item{&s.disk, &s.want} {
		if it.Kind != Absent {
			asked = append(asked, p.object(path, it))
		}
	}
	if s.want.Kind == File && !s.stays() {
		// Content is judged where there is no Stat.
		asked = append(asked, hostfs.Object{Path: path, Head: p.object(path, &s.want).Head})
	}
	for _, o := range asked {
		if err := judge.MayWrite(o); err != nil {
			return spec.Classify(err, spec.Internal).WithHint("name other paths, or have the user run `realmctl undo`")
		}
	}
	return nil
}

// refusal is nil if the plan may be run. begun says that it was confirmed already.
func (p *Plan) refusal(r Request, begun bool) error {
	switch {
	case len(p.firm) > 0:
		return spec.Errorf(spec.UndoConflict, "nothing was restored, because of %s", first(p.firm)).WithHint("remove the cause, or name other paths; --force does not help")
	case len(p.Conflicts) > 0 && !r.Force:
		return spec.Errorf(spec.UndoConflict, "nothing was restored, because of %s", first(p.Conflicts))
	}
	return p.confirmed(r, begun)
}

func (p *Plan) confirmed(r Request, begun bool) error {
	if p.Token != "" && p.Token != r.Confirm && !begun {
		return spec.Errorf(spec.ConfirmationRequired, "these changes were not seen by the write gate to their end, so they may include edits made on the host")
	}
	return nil
}

func first(notes []Note) string {
	text := fmt.Sprintf("%q (%s)", notes[0].Path, notes[0].Reason)
	if len(notes) > 1 {
		text += fmt.Sprintf(" and %d more", len(notes)-1)
	}
	return text
}
