package dispatch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"reflect"

	"realm/hostfs/fork"
	"realm/internal/hint"
	"realm/shim/internal/statedir"
	"realm/shim/tool"
	"realm/spec"
)

func (d *Dispatcher) checkFork(c *Call, p *tool.ForkParams) error {
	return d.checkForkPaths(c, p.Name, nil)
}

func (d *Dispatcher) checkForkPaths(c *Call, name string, paths []string) error {
	if d.session.Fork != "" {
		return spec.Errorf(spec.SchemaInvalid, "a fork has no forks of its own").WithHint("call this in the workspace's session")
	}
	if err := statedir.CheckForkName(name); err != nil {
		return err
	}
	c.Detail["target"] = name
	return d.checkPaths(c, paths)
}

// aimHints names the session's fork in the hints of err, and of the value's Notices.
func (d *Dispatcher) aimHints(value any, err error) error {
	name := d.session.Fork
	if name == "" {
		return err
	}
	if v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() == reflect.Struct && v.FieldByName("Notices").IsValid() {
		notices, _ := v.FieldByName("Notices").Interface().([]spec.Notice)
		for i, n := range notices {
			notices[i].Hint = hint.InFork(n.Hint, name)
		}
	}
	if e, ok := errors.AsType[*spec.Error](err); ok {
		return e.WithHint("%s", hint.InFork(e.Hint, name))
	}
	return err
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

func (d *Dispatcher) forkNew(ctx context.Context, c *Call, p *tool.ForkParams) (any, error) {
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	record := d.session.Dir.ForkPlace(d.session.Origin, p.Name)
	result := record.Public()
	err := d.untilStopping(ctx, func(ctx context.Context) error {
		created, err := d.session.MakeFork(ctx, record, c.Progress)
		if err == nil {
			c.Detail["files"], c.Detail["shared"], c.Detail["bytes"] = created.Files, created.Shared, created.Bytes
			result.Conflicts, result.LeftOut = []tool.LeftOut{}, listed(created.LeftOut, &result.Truncated, forkNote)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// comparing admits a call that changes neither the fork nor the workspace.
func (d *Dispatcher) comparing(ctx context.Context, c *Call, name string, do func(context.Context, statedir.Fork, *fork.Fork) (any, error)) (value any, err error) {
	record, err := d.session.Dir.Fork(d.session.Origin, name)
	if err != nil {
		return nil, err
	}
	f, err := d.session.OpenFork(record)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	err = d.untilStopping(ctx, func(ctx context.Context) (err error) {
		value, err = do(ctx, record, f)
		return err
	})
	if err != nil {
		return nil, err
	}
	return value, nil
}

func (d *Dispatcher) forkStatus(ctx context.Context, c *Call, p *tool.ForkParams) (any, error) {
	return d.comparing(ctx, c, p.Name, func(ctx context.Context, record statedir.Fork, f *fork.Fork) (any, error) {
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

func (d *Dispatcher) checkForkDiff(c *Call, p *tool.ForkDiffParams) error {
	if p.Hunks && (p.Stat || c.Stream == nil) {
		return spec.Errorf(spec.SchemaInvalid, "hunks needs a streamed call, and does not go with stat")
	}
	return d.checkForkPaths(c, p.Name, p.Paths)
}

func (d *Dispatcher) forkDiff(ctx context.Context, c *Call, p *tool.ForkDiffParams) (any, error) {
	return d.comparing(ctx, c, p.Name, func(ctx context.Context, record statedir.Fork, f *fork.Fork) (any, error) {
		selection := fork.Selection{Paths: p.Paths, FromStart: !p.Pending}
		var changes []fork.Change
		var leftOut []fork.Note
		patch, truncated, err := d.deliverPatch(c, p.Stat, func(w io.Writer) (err error) {
			if p.Hunks {
				hunks, err := f.Hunks(ctx, selection)
				return cmp.Or(err, json.NewEncoder(w).Encode(publicHunks(hunks)))
			}
			changes, leftOut, err = f.Diff(ctx, selection, w)
			return err
		})
		result := &tool.ForkDiffResult{Path: record.Tree(), ChangeCounts: countChanges(changes), Patch: patch, Truncated: truncated}
		result.Changes, result.LeftOut = listed(changes, &result.Truncated, forkChange), listed(leftOut, &result.Truncated, forkNote)
		for _, change := range changes {
			result.Insertions, result.Deletions = result.Insertions+change.Insertions, result.Deletions+change.Deletions
		}
		return result, err
	})
}

func publicHunks(hunks []fork.Hunk) (public []tool.ForkHunk) {
	for _, h := range hunks {
		public = append(public, tool.ForkHunk{Path: h.Path, Text: h.Text, IDs: h.IDs, Parts: publicHunks(h.Parts)})
	}
	return public
}
