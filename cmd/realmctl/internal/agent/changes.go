package agent

import (
	"fmt"

	"realm/shim/tool"
)

func changeTools() []Tool {
	const pathsHelp = "Keep to these files and folders."
	return []Tool{
		define[tool.DiffParams](Tool{
			Name: "diff", Title: "Show what changed", ReadOnly: true, Idempotent: true,
			Description: fmt.Sprintf("Show what has changed in the workspace as a unified diff of up to %d KiB, untracked files included. "+
				"Realm takes a checkpoint after each call that changes something; credentials and git-ignored files are not covered.", tool.MaxPatchBytes>>10),
		}, help{
			"from":  "A checkpoint's id or name. Default: the start of the last session that changed something.",
			"to":    "A checkpoint's id or name. Default: the workspace as it is.",
			"paths": pathsHelp, "stat": "List the changed paths without the patch.",
		}, (*text).diff),
		define[tool.UndoParams](Tool{
			Name: "undo", Title: "Undo a change", Destructive: true,
			Description: "Revert what the last changing call did to the workspace's files, or return to a checkpoint. " +
				"It takes a checkpoint first, so it can itself be undone. It refuses to overwrite the user's own edits.",
		}, help{
			"to":    "The id or name of the checkpoint to return to. Default: revert the last changing call.",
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

func (t *text) diff(r *tool.DiffResult) {
	if t.block(r.Patch); r.Patch == "" {
		t.changes(r.Changes)
	}
	t.leftOut("not shown", r.LeftOut)
	if r.Truncated {
		t.cutShort("give paths")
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
