package agent

import (
	"fmt"

	"realm/shim/tool"
)

func changeTools() []Tool {
	const pathsHelp = "Keep to these files and folders."
	return []Tool{
		define[tool.HistoryParams](Tool{
			Name: "history", Title: "List the steps", ReadOnly: true, Idempotent: true,
			Description: fmt.Sprintf("List the last %d steps that changed the workspace, oldest first: each one's id, command and changes. diff and undo take the ids.", tool.MaxListedSteps),
		}, help{"paths": "Keep to the steps that touched these files and folders."}, (*text).history),
		define[tool.DiffParams](Tool{
			Name: "diff", Title: "Show what changed", ReadOnly: true, Idempotent: true,
			Description: fmt.Sprintf("Show what has changed in the workspace as a unified diff of up to %d KiB, untracked files included. "+
				"Each call that changes something is a step. Credentials are never shown, and git-ignored files only if paths names them.", tool.MaxPatchBytes>>10),
		}, help{
			"from":  "A checkpoint's id or name. Default: the start of the last session that changed something.",
			"to":    "A checkpoint's id or name. Default: the workspace as it is.",
			"step":  "A step's id, to show that step alone.",
			"paths": pathsHelp, "stat": "List the changed paths without the patch.",
		}, (*text).diff),
		define[tool.UndoParams](Tool{
			Name: "undo", Title: "Undo a change", Destructive: true,
			Description: "Revert the last step that changed the workspace's files, or any one step while keeping later ones, or return to a checkpoint. " +
				"It is a step itself, so it can be undone. On a conflict with later edits it changes nothing.",
		}, help{
			"to":    "The id or name of the checkpoint to return to. Default: revert the last step.",
			"step":  "The id of the one step to revert, from history.",
			"paths": pathsHelp, "dryRun": "Only show what would change.",
		}, (*text).undo),
	}
}

func (t *text) changes(changes []tool.PathChange) {
	for _, c := range changes {
		t.line("%s %s %s", c.Change, c.Kind, name(c.Path))
	}
}

func (t *text) leftOut(label string, paths []tool.LeftOut) {
	for _, p := range paths {
		t.line("[%s: %s: %s]", label, name(p.Path), p.Reason)
	}
}

func counts(c tool.ChangeCounts) string {
	return fmt.Sprintf("%d added, %d changed, %d deleted", c.Added, c.Changed, c.Deleted)
}

func (t *text) history(r *tool.HistoryResult) {
	if r.Omitted > 0 {
		t.line("[%d older ones are not shown]", r.Omitted)
	}
	for _, c := range r.Checkpoints {
		line := fmt.Sprintf("%d %s", c.ID, c.Kind)
		if what := c.Name + c.Summary; what != "" {
			line += fmt.Sprintf(" %q", what)
		}
		if c.ChangeCounts != (tool.ChangeCounts{}) {
			line += ": " + counts(c.ChangeCounts) + ":"
		}
		for _, path := range c.Paths {
			line += " " + name(path)
		}
		t.line("%s", line)
	}
	if len(r.Checkpoints) == 0 {
		t.line("[no steps]")
	}
}

func (t *text) diff(r *tool.DiffResult) {
	if t.block(r.Patch); r.Patch == "" {
		t.changes(r.Changes)
	}
	t.leftOut("not shown", r.LeftOut)
	if r.Truncated {
		t.cutShort("give paths")
	}
	if r.EarlierSteps > 0 {
		t.line(`[earlier sessions are left out, with %d of the steps: give from "0" to see them]`, r.EarlierSteps)
	}
	t.line("[since checkpoint %d: %s]", r.From, counts(r.ChangeCounts))
}

func (t *text) undo(r *tool.UndoResult) {
	t.changes(r.Changes)
	t.leftOut("conflict", r.Conflicts)
	t.leftOut("left as it is", r.LeftOut)
	if r.Truncated {
		t.cutShort("the counts cover all paths, and diff with stat lists them")
	}
	if r.Saved == 0 {
		t.line("[nothing was restored; the undo would make %s]", counts(r.ChangeCounts))
	} else {
		t.line("[%s; checkpoint %d holds the state before]", counts(r.ChangeCounts), r.Saved)
	}
	t.remarks(r.Warning, nil)
}
