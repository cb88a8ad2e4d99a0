package tools

import (
	"context"
	"fmt"
	"strings"

	"realm/hostfs/checkpoint"
	"realm/hostfs/fork"
	"realm/shim/internal/session"
	"realm/shim/tool"
	"realm/spec"
)

func checkForkAccept(r *request, p *tool.ForkAcceptParams) error {
	if p.Markers && p.Theirs {
		return spec.Errorf(spec.SchemaInvalid, "give either markers or theirs")
	}
	r.Detail["dryRun"] = p.DryRun
	return checkForkPaths(r, p.Name, p.Paths)
}

func forkAccept(ctx context.Context, r *request, p *tool.ForkAcceptParams) (action, error) {
	f, err := r.LockFork(ctx, p.Name)
	if err != nil {
		return action{}, err
	}
	plan, err := f.Plan(ctx, fork.Request{
		Selection: fork.Selection{Paths: p.Paths, FromStart: p.Again},
		Hunks:     p.Hunks, Markers: p.Markers, Theirs: p.Theirs, Commits: !p.NoCommits,
	})
	if err != nil {
		return action{}, err
	}
	if err := plan.Refusal(); err != nil && !p.DryRun {
		return action{Refused: publicPlan(plan, false)}, err
	}
	r.Detail["changes"], r.Detail["branches"] = len(plan.Changes), len(plan.Branches)
	if p.DryRun {
		return action{Run: func(context.Context, *admitted) (any, error) { return publicPlan(plan, true), nil }}, nil
	}
	return action{Durable: true, Run: func(ctx context.Context, a *admitted) (any, error) {
		return accept(ctx, fileWork(a, strings.TrimSpace("fork accept "+p.Name+" "+strings.Join(p.Paths, " "))), f.Unseal(a), plan)
	}}, nil
}

func accept(ctx context.Context, w *work, f *fork.Fork, plan *fork.Plan) (any, error) {
	// Even a session that keeps no history of its commands must be able to undo this.
	w.Session.Checkpoints().Want()
	changed := false
	err := w.observed(ctx, func() error {
		// Apply cuts the plan down to what it has done.
		err := f.Apply(ctx, plan, w.span.Observer(), w.Session.Alone)
		changed = !plan.Empty()
		return err
	})
	if err != nil && !changed {
		return nil, err
	}
	result := publicPlan(plan, false)
	if result.Step, _ = w.Detail["checkpoint"].(int); err != nil {
		return result, partWay(err, result.Step)
	}
	return result, nil
}

// partWay words a failure that came after the accept had changed the workspace.
func partWay(err error, step int) error {
	e := *spec.Classify(err, spec.IOFailed)
	e.Reason = "the accept stopped part way: " + e.Reason
	if step != 0 {
		e.Hint += fmt.Sprintf("; `realmctl undo --step %d` takes back what came", step)
	}
	return &e
}

func publicPlan(plan *fork.Plan, dryRun bool) *tool.ForkAcceptResult {
	r := &tool.ForkAcceptResult{ChangeCounts: countChanges(plan.Changes), DryRun: dryRun}
	r.Changes = listed(plan.Changes, &r.Truncated, forkChange)
	r.Conflicts, r.LeftOut = listed(plan.Conflicts, &r.Truncated, forkNote), listed(plan.LeftOut, &r.Truncated, forkNote)
	r.Branches = listed(plan.Branches, &r.Truncated, func(b *fork.Branch) (tool.ForkBranch, string) {
		return tool.ForkBranch{Checkout: b.Checkout, Name: b.Name, Commit: b.Commit, Commits: b.Commits}, b.Checkout + b.Name
	})
	return r
}

// tellForksOfUndo must come before an undo changes anything. If the undo takes an
// accept back, a drop must not count that work as accepted, even after a kill.
func tellForksOfUndo(s *session.Session, plan *checkpoint.Plan) error {
	if s.Fork != "" {
		return nil
	}
	paths := make([]string, len(plan.Changes))
	for i, change := range plan.Changes {
		paths[i] = change.Path
	}
	for _, f := range s.Dir.Forks(s.Origin) {
		if err := fork.Undone(f.Dir, paths); err != nil {
			return spec.Errorf(spec.StateUnusable, "cannot tell the fork %s of the undo: %w", f.Name, err).WithHint("free some space, or drop that fork")
		}
	}
	return nil
}
