package tools

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint"
	"realm/shim/internal/dispatch"
	"realm/shim/tool"
	"realm/spec"
)

const maxSelectedPaths = 10000

// checkPaths makes paths relative, by name only: they name what a checkpoint
// holds, which may be gone, and a link that stands there now says nothing of it.
func checkPaths(r *request, paths []string) error {
	if len(paths) > maxSelectedPaths {
		return spec.Errorf(spec.LimitExceeded, "there are over %d paths", maxSelectedPaths).WithHint("name their folders instead")
	}
	for i, unsafePath := range paths {
		if unsafePath == "" || len(unsafePath) >= unix.PathMax || strings.ContainsRune(unsafePath, 0) {
			return spec.Errorf(spec.SchemaInvalid, "path %d is empty, too long or holds NUL", i+1)
		}
		if !path.IsAbs(unsafePath) {
			unsafePath = path.Join(r.Root, unsafePath)
		}
		rel, err := filepath.Rel(r.Root, r.Unalias(unsafePath))
		if err != nil || !filepath.IsLocal(rel) {
			return spec.Errorf(spec.PathEscape, "%.256q is outside the workspace", paths[i])
		}
		if paths[i] = rel; rel == "." {
			paths[i] = ""
		}
	}
	if len(paths) > 0 {
		r.Detail["paths"] = paths[:min(len(paths), 16)]
	}
	return nil
}

func checkRef(r *request, key, ref string) error {
	if len(ref) > maxNameBytes {
		return spec.Errorf(spec.SchemaInvalid, "%s must be a checkpoint's id or name", key)
	}
	if ref != "" {
		r.Detail[key] = ref
	}
	return nil
}

func publicChange(f checkpoint.FileDiff) (tool.PathChange, string) {
	kind := f.New
	if !kind.Held() {
		kind = f.Old
	}
	if !kind.Held() {
		kind = checkpoint.File
	}
	return tool.PathChange{Path: f.Path, Change: f.Word(), Kind: kind.String(), Insertions: f.Insertions, Deletions: f.Deletions, Binary: f.Binary}, f.Path
}

func checkStep(r *request, step int, checkpoints string) error {
	switch {
	case step < 0:
		return spec.Errorf(spec.SchemaInvalid, "step must be the id of a step").WithHint("history lists them")
	case step > 0 && checkpoints != "":
		return spec.Errorf(spec.SchemaInvalid, "give either a step or a checkpoint")
	case step > 0:
		r.Detail["step"] = step
	}
	return nil
}

func checkUndo(r *request, p *tool.UndoParams) error {
	if err := cmp.Or(checkStep(r, p.Step, p.To), checkRef(r, "to", p.To), checkPaths(r, p.Paths)); err != nil {
		return err
	}
	r.Detail["dryRun"], r.Detail["force"] = p.DryRun, p.Force
	if !r.User && (p.Force || p.Confirm != "") {
		return spec.Errorf(spec.SchemaInvalid, "only the user may force or confirm an undo").WithHint("have the user run `realmctl undo`")
	}
	// Before the state can refuse the call, since a refusal needs an audit line too.
	r.MakeRoom()
	return nil
}

func undo(ctx context.Context, r *request, p *tool.UndoParams) (action, error) {
	wanted := checkpoint.Request{
		Call: named(r.Call, "undo"), Step: p.Step, To: p.To, Paths: p.Paths,
		DryRun: p.DryRun, Force: p.Force, Confirm: p.Confirm, Progress: r.Progress,
	}
	if p.To != "" {
		wanted.Call.Summary += " --to " + p.To
	} else if p.Step != 0 {
		wanted.Call.Summary += " --step " + strconv.Itoa(p.Step)
	}
	// Asked for the user too, since it has the guard catch up with the credentials.
	if judge := r.Judge(); !r.User {
		wanted.Judge = judge
	}
	u, err := r.PlanUndo(ctx, wanted)
	if err != nil {
		return action{Refused: undoResult(r.Call, u.Plan, p.DryRun)}, err
	}
	if !u.Acts {
		return action{Run: func(_ context.Context, a *admitted) (any, error) { return undoResult(a.Call, u.Plan, p.DryRun), nil }}, nil
	}
	r.Detail["changes"] = len(u.Plan.Changes)
	return action{Durable: true, Run: func(ctx context.Context, a *admitted) (any, error) {
		if err := tellForksOfUndo(a.Session, u.Plan); err != nil {
			return undoResult(a.Call, u.Plan, false), err
		}
		plan, err := u.Unseal(a).Run(ctx)
		return undoResult(a.Call, plan, false), err
	}}, nil
}

// undoResult is nil where there is no plan.
func undoResult(c *dispatch.Call, plan *checkpoint.Plan, dryRun bool) any {
	if plan == nil {
		return nil
	}
	if plan.Saved != 0 {
		c.Detail["checkpoint"] = plan.Saved
	}
	result := &tool.UndoResult{
		Reverted: publicCheckpoint(plan.Reverted), Target: publicCheckpoint(plan.Target), Saved: plan.Saved, Step: plan.Step, DryRun: dryRun,
		ChangeCounts: tool.ChangeCounts(plan.Counts()), Plan: plan.Token, Warning: c.Warning,
	}
	result.Changes = listed(plan.Changes, &result.Truncated, func(step checkpoint.Change) (tool.PathChange, string) {
		return publicChange(checkpoint.FileDiff{Change: step})
	})
	result.Conflicts, result.LeftOut = listed(plan.Conflicts, &result.Truncated, publicNote), listed(plan.LeftAlone, &result.Truncated, publicNote)
	return result
}
