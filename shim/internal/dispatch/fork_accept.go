package dispatch

import (
	"context"
	"fmt"
	"strings"

	"realm/hostfs/checkpoint"
	"realm/hostfs/fork"
	"realm/shim/tool"
	"realm/spec"
)

func (d *Dispatcher) checkForkAccept(c *Call, p *tool.ForkAcceptParams) error {
	if p.Markers && p.Theirs {
		return spec.Errorf(spec.SchemaInvalid, "give either markers or theirs")
	}
	c.Detail["dryRun"] = p.DryRun
	return d.checkForkPaths(c, p.Name, p.Paths)
}

// forkAccept holds the fork's lock against a drop, and the workspace's against
// an undo, which also writes the fork's ledger.
func (d *Dispatcher) forkAccept(ctx context.Context, c *Call, p *tool.ForkAcceptParams) (value any, err error) {
	record, err := d.session.Dir.Fork(d.session.Origin, p.Name)
	if err != nil {
		return nil, err
	}
	held, err := record.Lock()
	if err != nil {
		return nil, err
	}
	defer held.Close()
	unlock, err := d.session.Workspace().Lock(ctx, ".", c.Client)
	if err != nil {
		return nil, err
	}
	defer unlock()
	f, err := d.session.OpenFork(record)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	err = d.untilStopping(ctx, func(ctx context.Context) error {
		plan, err := f.Plan(ctx, fork.Request{
			Selection: fork.Selection{Paths: p.Paths, FromStart: p.Again},
			Hunks:     p.Hunks, Markers: p.Markers, Theirs: p.Theirs, Commits: !p.NoCommits,
		})
		if err != nil {
			return err
		}
		result := publicPlan(plan, p.DryRun)
		if err := plan.Refusal(); err != nil && !p.DryRun {
			value = result
			return err
		}
		c.Detail["changes"], c.Detail["branches"] = len(plan.Changes), len(plan.Branches)
		if err = d.admit(c, !p.DryRun); err == nil && !p.DryRun {
			c.summary = clip(strings.TrimSpace("fork accept " + p.Name + " " + strings.Join(p.Paths, " ")))
			// Even a session that keeps no history of its commands must be able to undo this.
			d.checkpoints().Want()
			changed := false
			err = d.observed(ctx, c, byFileTool, func() error {
				err := f.Apply(ctx, plan, c.span.Observer(), d.session.Alone)
				result, changed = publicPlan(plan, false), !plan.Empty()
				return err
			})
			if result.Step, _ = c.Detail["checkpoint"].(int); err != nil && changed {
				value = result
				return partWay(err, result.Step)
			}
		}
		if err == nil {
			value = result
		}
		return err
	})
	return value, err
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

// unsettleForks must come before an undo changes anything. If the undo takes an
// accept back, a drop must not count that work as accepted, even after a kill.
func (d *Dispatcher) unsettleForks(plan *checkpoint.Plan) error {
	if d.session.Fork != "" {
		return nil
	}
	paths := make([]string, len(plan.Changes))
	for i, change := range plan.Changes {
		paths[i] = change.Path
	}
	for _, f := range d.session.Dir.Forks(d.session.Origin) {
		if err := fork.Undone(f.Dir, paths); err != nil {
			return spec.Errorf(spec.StateUnusable, "cannot tell the fork %s of the undo: %w", f.Name, err).WithHint("free some space, or drop that fork")
		}
	}
	return nil
}
