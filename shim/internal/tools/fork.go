package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"io"

	"realm/hostfs/fork"
	"realm/shim/internal/statedir"
	"realm/shim/tool"
	"realm/spec"
)

func checkFork(r *request, p *tool.ForkParams) error {
	return checkForkPaths(r, p.Name, nil)
}

func checkForkPaths(r *request, name string, paths []string) error {
	if r.Fork != "" {
		return spec.Errorf(spec.SchemaInvalid, "a fork has no forks of its own").WithHint("call this in the workspace's session")
	}
	if err := statedir.CheckForkName(name); err != nil {
		return err
	}
	r.Detail["target"] = name
	return checkPaths(r, paths)
}

func forkNote(n fork.Note) (tool.LeftOut, string) { return tool.LeftOut(n), n.Path + n.Reason }

func forkChange(c fork.Change) (tool.PathChange, string) {
	return tool.PathChange{Path: c.Path, Change: c.Word, Kind: c.Kind, Insertions: c.Insertions, Deletions: c.Deletions, Binary: c.Binary}, c.Path
}

func countChanges(changes []fork.Change) (n tool.ChangeCounts) {
	counts := map[string]*int{"added": &n.Added, "changed": &n.Changed, "deleted": &n.Deleted}
	for _, c := range changes {
		*counts[c.Word]++
	}
	return n
}

func forkNew(ctx context.Context, a *admitted, p *tool.ForkParams) (any, error) {
	record := a.Session.Dir.ForkPlace(a.Session.Origin, p.Name)
	result := record.Public()
	created, err := a.Session.MakeFork(ctx, record, a.Progress)
	if err != nil {
		return nil, err
	}
	a.Detail["files"], a.Detail["shared"], a.Detail["bytes"] = created.Files, created.Shared, created.Bytes
	result.Conflicts, result.LeftOut = []tool.LeftOut{}, listed(created.LeftOut, &result.Truncated, forkNote)
	return result, nil
}

// comparing plans a call that changes neither the fork nor the workspace.
func comparing(r *request, name string, do func(context.Context, *admitted, statedir.Fork, *fork.Fork) (any, error)) (action, error) {
	f, err := r.OpenFork(name)
	return action{Run: func(ctx context.Context, a *admitted) (any, error) { return do(ctx, a, f.Record, f.Unseal(a)) }}, err
}

func forkStatus(_ context.Context, r *request, p *tool.ForkParams) (action, error) {
	return comparing(r, p.Name, func(ctx context.Context, _ *admitted, record statedir.Fork, f *fork.Fork) (any, error) {
		status, err := f.Status(ctx)
		if err != nil {
			return nil, err
		}
		result := record.Public()
		result.Bytes, result.ChangeCounts, result.Commits = status.Bytes, countChanges(status.Pending), status.Commits
		result.Conflicts, result.LeftOut = listed(status.Conflicts, &result.Truncated, forkNote), listed(status.LeftOut, &result.Truncated, forkNote)
		return result, nil
	})
}

func checkForkDiff(r *request, p *tool.ForkDiffParams) error {
	if p.Hunks && (p.Stat || r.Stream == nil) {
		return spec.Errorf(spec.SchemaInvalid, "hunks needs a streamed call, and does not go with stat")
	}
	return checkForkPaths(r, p.Name, p.Paths)
}

func forkDiff(_ context.Context, r *request, p *tool.ForkDiffParams) (action, error) {
	return comparing(r, p.Name, func(ctx context.Context, a *admitted, record statedir.Fork, f *fork.Fork) (any, error) {
		selection := fork.Selection{Paths: p.Paths, FromStart: !p.Pending}
		var changes []fork.Change
		var leftOut []fork.Note
		patch, truncated, err := deliverPatch(a, p.Stat, func(w io.Writer) (err error) {
			if p.Hunks {
				hunks, err := f.Hunks(ctx, selection)
				return cmp.Or(err, json.NewEncoder(w).Encode(publicHunks(hunks)))
			}
			changes, leftOut, err = f.Diff(ctx, selection, w)
			return err
		})
		if err != nil {
			return nil, err
		}
		result := &tool.ForkDiffResult{Path: record.Tree(), ChangeCounts: countChanges(changes), Patch: patch, Truncated: truncated}
		result.Changes, result.LeftOut = listed(changes, &result.Truncated, forkChange), listed(leftOut, &result.Truncated, forkNote)
		for _, change := range changes {
			result.Insertions, result.Deletions = result.Insertions+change.Insertions, result.Deletions+change.Deletions
		}
		return result, nil
	})
}

func publicHunks(hunks []fork.Hunk) (public []tool.ForkHunk) {
	for _, h := range hunks {
		public = append(public, tool.ForkHunk{Path: h.Path, Text: h.Text, IDs: h.IDs, Parts: publicHunks(h.Parts)})
	}
	return public
}
