package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/spec"
)

// Request asks for an undo.
type Request struct {
	Call Call
	// To is the checkpoint to return to. Without it the last call that changed
	// something in Paths is reverted.
	To string
	// Paths are clean and relative to the workspace. None means all of it.
	Paths         []string
	DryRun, Force bool
	// Confirm is the Token of a plan that the user has agreed to.
	Confirm string
	// Judge, if set, has to allow every step.
	Judge hostfs.Judge
	// Admit runs once, when nothing is left to refuse and nothing has been changed.
	Admit    func(*Plan) error
	Progress Progress

	// reopened were unreadable until this undo gave them their mode back.
	reopened []string
}

// Undo plans an undo and, unless it is a dry run, carries it out. The plan
// comes with a refusal too. If it is cut short, the same request finishes it.
func (h *History) Undo(ctx context.Context, r Request) (*Plan, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.records) == 0 {
		return nil, errNoCheckpoints()
	}
	for {
		plan, err := h.prepare(ctx, r)
		if err != nil {
			return nil, err
		}
		if err := h.judge(plan, r.Judge); err != nil {
			return plan, err
		}
		if r.DryRun || len(plan.Steps) == 0 {
			return plan, nil
		}
		// Giving back a mode loses nothing, and only then can the content be saved.
		if len(plan.closed) == 0 {
			err = plan.refusal(r)
		}
		if err == nil && r.Admit != nil {
			err, r.Admit = r.Admit(plan), nil
		}
		if err != nil {
			return plan, err
		}
		if len(plan.closed) == 0 {
			return plan, h.carryOut(ctx, plan, r)
		}
		for _, c := range plan.closed {
			r.reopened = append(r.reopened, c.Path)
			// If this fails, the next plan has it as a conflict.
			_ = h.at(c.Path, func(p *hostfs.Place) error { return p.RestoreAttributes(c.New.attributes()) })
		}
	}
}

func errNoCheckpoints() error {
	return spec.Errorf(spec.NotFound, "this workspace has no checkpoints").
		WithHint("a session takes them as it changes the workspace, and `realmctl run` does with --checkpoint")
}

// prepare saves the workspace, with all that the plan would replace, and plans.
func (h *History) prepare(ctx context.Context, r Request) (*Plan, error) {
	for widened := false; ; widened = true {
		if _, err := h.catchUp(ctx, true, r.Progress); err != nil {
			return nil, err
		}
		plan, err := h.plan(r)
		if err != nil {
			return nil, spec.Classify(err, spec.CheckpointFailed)
		}
		if widened || len(plan.hidden) == 0 {
			return plan, nil
		}
		f := h.forest()
		for _, c := range plan.hidden {
			h.cover.keep(c.Path)
			if err := f.walk(c.Path, c.New, func(path string, e Entry) bool {
				if e.Kind.Covered() {
					h.cover.keep(path)
				}
				return true
			}); err != nil {
				return nil, spec.Classify(err, spec.CheckpointFailed)
			}
		}
		h.setCover(h.cover)
	}
}

// judge asks about what is at each path, and about what would be.
func (h *History) judge(plan *Plan, judge hostfs.Judge) error {
	if judge == nil {
		return nil
	}
	for _, c := range plan.Steps {
		for _, e := range []Entry{c.Old, c.New} {
			if !e.Kind.Covered() {
				continue
			}
			if err := judge.MayWrite(h.object(c.Path, e)); err != nil {
				return spec.Classify(err, spec.Internal).WithHint("name other paths, or have the user run `realmctl undo`")
			}
		}
	}
	return nil
}

// object describes a stored entry to a Judge.
func (h *History) object(path string, e Entry) hostfs.Object {
	kind := map[Kind]uint32{File: unix.S_IFREG, Dir: unix.S_IFDIR, Symlink: unix.S_IFLNK}[e.Kind]
	size, _ := h.store.Size(e.Hash)
	return hostfs.Object{Path: path, Stat: &unix.Stat_t{Mode: kind | e.Mode, Size: size, Nlink: 1}, Head: func() []byte {
		if e.Kind != File {
			return nil
		}
		data, _ := h.store.Read(e.Hash)
		return data[:min(len(data), spec.HeadBytes)]
	}}
}

func (p *Plan) refusal(r Request) error {
	switch {
	case len(p.Conflicts) > 0 && !r.Force:
		return spec.Errorf(spec.UndoConflict, "nothing was restored, because of %s", first(p.Conflicts))
	case p.Token != "" && p.Token != r.Confirm:
		return spec.Errorf(spec.ConfirmationRequired, "these changes were made during a long or interactive call, so they may include edits made on the host")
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

func (h *History) carryOut(ctx context.Context, plan *Plan, r Request) error {
	r.Call.Session = h.Session
	saved, err := h.commit(Record{Cause: BeforeUndo, Call: r.Call, Base: h.base, Tree: h.base, Goal: plan.goal})
	if err != nil {
		return h.failed(err)
	}
	plan.Saved = saved.ID
	// What is not finished gets no checkpoint of its own, which would become
	// the last call and turn the repeat into its opposite.
	if err := h.restore(ctx, plan.Steps, r.Progress); errors.Is(err, context.Canceled) {
		return err
	} else if err != nil {
		return spec.Classify(err, spec.IOFailed).WithHint("the undo is unfinished: remove the cause and run it again, or return to checkpoint %d", saved.ID)
	}
	_, _, err = h.account(context.WithoutCancel(ctx), Record{Cause: ByUndo, Call: r.Call}, false, r.Progress)
	if err != nil {
		return spec.Errorf(spec.CheckpointFailed, "the files were restored, but the checkpoint after that failed: %s", spec.Classify(err, spec.Internal).Reason)
	}
	return nil
}
