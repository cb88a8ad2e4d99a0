package dispatch

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint"
	"realm/shim/tool"
	"realm/spec"
)

const maxSelectedPaths = 10000

// checkPaths makes paths relative, by name only: they name what a checkpoint
// holds, which may be gone, and a link that stands there now says nothing of it.
func (d *Dispatcher) checkPaths(c *Call, paths []string) error {
	if len(paths) > maxSelectedPaths {
		return spec.Errorf(spec.LimitExceeded, "there are over %d paths", maxSelectedPaths).WithHint("name their folders instead")
	}
	for i, unsafePath := range paths {
		if unsafePath == "" || len(unsafePath) >= unix.PathMax || strings.ContainsRune(unsafePath, 0) {
			return spec.Errorf(spec.SchemaInvalid, "path %d is empty, too long or holds NUL", i+1)
		}
		if !path.IsAbs(unsafePath) {
			unsafePath = path.Join(d.session.Root, unsafePath)
		}
		rel, err := filepath.Rel(d.session.Root, d.session.Workspace().Unalias(unsafePath))
		if err != nil || !filepath.IsLocal(rel) {
			return spec.Errorf(spec.PathEscape, "%.256q is outside the workspace", paths[i])
		}
		if paths[i] = rel; rel == "." {
			paths[i] = ""
		}
	}
	if len(paths) > 0 {
		c.Detail["paths"] = paths[:min(len(paths), 16)]
	}
	return nil
}

func checkRef(c *Call, key, ref string) error {
	if len(ref) > maxNameBytes {
		return spec.Errorf(spec.SchemaInvalid, "%s must be a checkpoint's id or name", key)
	}
	if ref != "" {
		c.Detail[key] = ref
	}
	return nil
}

func publicChange(f checkpoint.FileDiff) (tool.PathChange, string) {
	kind := f.New
	if !kind.Covered() {
		kind = f.Old
	}
	if !kind.Covered() {
		kind = checkpoint.File
	}
	return tool.PathChange{Path: f.Path, Change: f.Word(), Kind: kind.String(), Insertions: f.Insertions, Deletions: f.Deletions, Binary: f.Binary}, f.Path
}

func (d *Dispatcher) checkDiff(c *Call, p *tool.DiffParams) error {
	if p.Call != "" && (p.Step != 0 || p.From+p.To != "") {
		return spec.Errorf(spec.SchemaInvalid, "call goes with neither a step nor a checkpoint")
	}
	return cmp.Or(checkStep(c, p.Step, p.From+p.To), checkRef(c, "from", p.From), checkRef(c, "to", p.To), checkRef(c, "call", p.Call), d.checkPaths(c, p.Paths))
}

func checkStep(c *Call, step int, checkpoints string) error {
	switch {
	case step < 0:
		return spec.Errorf(spec.SchemaInvalid, "step must be the id of a step").WithHint("history lists them")
	case step > 0 && checkpoints != "":
		return spec.Errorf(spec.SchemaInvalid, "give either a step or a checkpoint")
	case step > 0:
		c.Detail["step"] = step
	}
	return nil
}

// wholeFiles keeps the patches of as many files as fit, so that the whole still applies.
type wholeFiles struct {
	strings.Builder
	truncated bool
}

func (w *wholeFiles) Write(patch []byte) (int, error) {
	if w.Len()+len(patch) > tool.MaxPatchBytes {
		w.truncated = true
		return len(patch), nil
	}
	return w.Builder.Write(patch)
}

func (d *Dispatcher) diff(ctx context.Context, c *Call, p *tool.DiffParams) (any, error) {
	history, err := d.admitToHistory(c)
	if err != nil {
		return nil, err
	}
	var diff *checkpoint.Diff
	compare := func(patch io.Writer) error {
		return d.untilStopping(ctx, func(ctx context.Context) (err error) {
			diff, err = history.Diff(ctx, checkpoint.DiffRequest{
				From: p.From, To: p.To, Step: p.Step, Call: p.Call, Paths: p.Paths, Judge: d.session.Judge(), Patch: patch, Progress: c.Progress,
			})
			return err
		})
	}
	patch, truncated, err := d.deliverPatch(c, p.Stat, compare)
	if err != nil {
		return nil, err
	}
	result := &tool.DiffResult{From: diff.From, To: diff.To, EarlierSteps: diff.Earlier, ChangeCounts: tool.ChangeCounts(diff.Counts), Patch: patch, Truncated: truncated}
	result.Changes, result.LeftOut = listed(diff.Files, &result.Truncated, publicChange), listed(diff.LeftOut, &result.Truncated, publicNote)
	for _, f := range diff.Files {
		result.Insertions, result.Deletions = result.Insertions+f.Insertions, result.Deletions+f.Deletions
	}
	return result, nil
}

// deliverPatch has write make a patch: none, one for the value, or one for the stream.
func (d *Dispatcher) deliverPatch(c *Call, none bool, write func(io.Writer) error) (patch string, truncated bool, err error) {
	var kept wholeFiles
	switch {
	case none:
		err = write(nil)
	case c.Stream == nil:
		err = write(&kept)
	default:
		err = d.spool(c.Stream, write)
	}
	return kept.String(), kept.truncated, err
}

// spool hands over what write wrote as a file with no name. Through a pipe, a
// pager that waits would hold up every call of the session.
func (d *Dispatcher) spool(s *Stream, write func(io.Writer) error) error {
	file, err := os.CreateTemp(string(d.session.Dir), "patch-")
	if err != nil {
		return spec.Errorf(spec.StateUnusable, "cannot write the patch: %w", err)
	}
	buffered := bufio.NewWriter(file)
	if err = os.Remove(file.Name()); err == nil {
		err = cmp.Or(write(buffered), buffered.Flush())
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return err
	}
	return s.Open(file)
}

func (d *Dispatcher) checkUndo(c *Call, p *tool.UndoParams) error {
	if err := cmp.Or(checkStep(c, p.Step, p.To), checkRef(c, "to", p.To), d.checkPaths(c, p.Paths)); err != nil {
		return err
	}
	c.Detail["dryRun"], c.Detail["force"] = p.DryRun, p.Force
	if !c.User && (p.Force || p.Confirm != "") {
		return spec.Errorf(spec.SchemaInvalid, "only the user may force or confirm an undo").WithHint("have the user run `realmctl undo`")
	}
	return nil
}

func (d *Dispatcher) undo(ctx context.Context, c *Call, p *tool.UndoParams) (any, error) {
	request := checkpoint.Request{
		Call: c.named("undo"), Step: p.Step, To: p.To, Paths: p.Paths,
		DryRun: p.DryRun, Force: p.Force, Confirm: p.Confirm, Alone: d.session.Alone, Progress: c.Progress,
	}
	if p.To != "" {
		request.Call.Summary += " --to " + p.To
	} else if p.Step != 0 {
		request.Call.Summary += " --step " + strconv.Itoa(p.Step)
	}
	d.checkpoints().MakeRoom()
	// The user may restore anything, in any state: a broken sandbox is when they need to.
	if !c.User {
		if err := d.pass(ctx, c, byMode); err != nil {
			return nil, err
		}
	}
	// This also has the guard catch up with the credentials.
	if judge := d.session.Judge(); !c.User {
		request.Judge = judge
	}
	history, err := d.checkpoints().History()
	if err != nil {
		return nil, err
	}
	unlock, err := d.session.Workspace().Lock(ctx, ".", c.Client)
	if err != nil {
		return nil, err
	}
	defer unlock()
	request.Admit = func(plan *checkpoint.Plan) error {
		c.Detail["changes"] = len(plan.Changes)
		if err := d.unsettleForks(plan); err != nil {
			return err
		}
		return d.admit(c, true)
	}
	var plan *checkpoint.Plan
	err = d.untilStopping(ctx, func(ctx context.Context) (err error) {
		plan, err = history.Undo(ctx, request)
		return err
	})
	if err == nil && !c.admitted {
		err = d.admit(c, false)
	}
	if plan == nil {
		return nil, err
	}
	if plan.Saved != 0 {
		c.Detail["checkpoint"] = plan.Saved
	}
	result := &tool.UndoResult{
		Reverted: publicCheckpoint(plan.Reverted), Target: publicCheckpoint(plan.Target), Saved: plan.Saved, Step: plan.Step, DryRun: p.DryRun,
		ChangeCounts: tool.ChangeCounts(plan.Counts()), Plan: plan.Token, Warning: c.Warning,
	}
	result.Changes = listed(plan.Changes, &result.Truncated, func(step checkpoint.Change) (tool.PathChange, string) {
		return publicChange(checkpoint.FileDiff{Change: step})
	})
	result.Conflicts, result.LeftOut = listed(plan.Conflicts, &result.Truncated, publicNote), listed(plan.LeftAlone, &result.Truncated, publicNote)
	return result, err
}
