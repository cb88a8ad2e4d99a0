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
	// Admit runs once, when nothing is left to refuse and nothing has been changed.
	Admit func(*Plan) error
	// Alone, if set, runs the changes while no command makes any.
	Alone    func(func() error) error
	Progress Progress
}

// Undo plans an undo and, unless it is a dry run, carries it out as a step of
// its own. The plan comes with a refusal too. If it is cut short, the same
// request finishes it.
func (h *History) Undo(ctx context.Context, r Request) (plan *Plan, err error) {
	defer h.lock()()
	if err := h.accountForCalls(ctx, r.Progress); err != nil {
		return nil, err
	}
	var step *journal.Source
	defer func() {
		if step == nil {
			return
		}
		if id := step.End(); id != 0 && plan != nil {
			plan.Step, plan.Saved = id, id-1
		}
		h.accountForUndo(context.WithoutCancel(ctx))
	}()
	for round := 0; ; round++ {
		p, err := h.plan(ctx, r)
		if err != nil {
			return nil, classified(err, spec.CheckpointFailed)
		}
		// Giving back a mode loses nothing, and only then can the rest be planned.
		closed := p.closed()
		if round == maxReopenings {
			closed = nil
		}
		if err = p.judgeAll(); err == nil && len(closed) == 0 && !r.DryRun {
			err = p.refusal(r, round > 0)
		} else if err == nil && !r.DryRun {
			err = p.confirmed(r, round > 0)
		}
		if err != nil || r.DryRun || len(p.work)+len(closed) == 0 && step == nil {
			return &p.Plan, err
		}
		if step == nil {
			if step, err = h.beginUndo(&p.Plan, r); err != nil {
				return &p.Plan, err
			}
		}
		restoration := &restoration{planner: p, observer: step.Observer(), modes: map[string]hostfs.Attributes{}, opened: map[string]bool{}}
		if len(closed) > 0 {
			restoration.reopen(closed)
			continue
		}
		if r.Alone == nil {
			err = restoration.run()
		} else {
			err = r.Alone(restoration.run)
		}
		if err == nil {
			err = restoration.sync()
		}
		if err == nil {
			step.Finish()
		} else if !errors.Is(err, context.Canceled) {
			err = spec.Classify(err, spec.IOFailed).WithHint("the undo is unfinished: remove the cause, and run it again")
		}
		return &p.Plan, err
	}
}

func classified(err error, code spec.Code) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return spec.Classify(err, code)
}

func (h *History) beginUndo(plan *Plan, r Request) (*journal.Source, error) {
	if r.Admit != nil {
		if err := r.Admit(plan); err != nil {
			return nil, err
		}
	}
	call := r.Call
	call.Session, call.Undoes, call.Unfinished = h.Session, r.key(), true
	if len(r.Paths) == 0 && plan.Reverted != nil {
		call.Reverts = plan.Reverted.ID
	} else if len(r.Paths) == 0 {
		call.ReturnsTo = plan.Target.ID
	}
	h.journal.Split()
	return h.journal.Begin(Origin{Call: call}), nil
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

// refusal is nil if the plan may be carried out. begun says that it was confirmed already.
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
