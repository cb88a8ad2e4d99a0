package tools

import (
	"context"
	"strings"
	"unicode"

	"realm/hostfs/checkpoint"
	"realm/shim/tool"
	"realm/spec"
)

const (
	maxNameBytes = 100
	// maxNotedBytes of paths in each of a value's lists keep it within one message.
	maxNotedBytes = 96 << 10
)

func publicCheckpoint(r *checkpoint.Record) *tool.Checkpoint {
	if r == nil {
		return nil
	}
	return &tool.Checkpoint{
		ID: r.ID, Kind: string(r.Cause), Name: r.Name, At: r.At, SessionID: r.Session,
		CallID: r.CallID, Summary: r.Summary, Uncertain: r.Uncertain, ChangeCounts: tool.ChangeCounts(r.Counts),
		By: r.By, Turn: r.Turn, Paths: r.Paths, Running: r.Running, Unfinished: r.Unfinished,
	}
}

// listed converts as many items as a value has room for, and sets *truncated if that is not all.
func listed[From, To any](items []From, truncated *bool, convert func(From) (_ To, path string)) []To {
	list, size := []To{}, 0
	for _, item := range items {
		converted, path := convert(item)
		if size += len(path); len(list) == tool.MaxListedChanges || size > maxNotedBytes {
			*truncated = true
			break
		}
		list = append(list, converted)
	}
	return list
}

func publicNote(n checkpoint.Note) (tool.LeftOut, string) { return tool.LeftOut(n), n.Path }

// withHistory is the Plan of a tool that is refused if the history cannot be opened.
func withHistory[P any](run func(context.Context, *admitted, *checkpoint.History, *P) (any, error)) func(context.Context, *request, *P) (action, error) {
	return func(_ context.Context, r *request, p *P) (action, error) {
		r.MakeRoom()
		history, err := r.History()
		return action{Run: func(ctx context.Context, a *admitted) (any, error) { return run(ctx, a, history.Unseal(a), p) }}, err
	}
}

func checkHistory(r *request, p *tool.HistoryParams) error {
	return checkPaths(r, p.Paths)
}

func listHistory(_ context.Context, a *admitted, history *checkpoint.History, p *tool.HistoryParams) (any, error) {
	listing, err := history.List(p.Paths)
	if err != nil {
		return nil, err
	}
	result := &tool.HistoryResult{
		Checkpoints: []tool.Checkpoint{}, StoreBytes: listing.Bytes,
		LeftOut: listed(listing.LeftOut, new(bool), publicNote), LeftOutCount: len(listing.LeftOut),
	}
	records := listing.Records
	if !a.User {
		result.Omitted = max(0, len(records)-tool.MaxListedSteps)
	}
	for _, r := range records[result.Omitted:] {
		result.Checkpoints = append(result.Checkpoints, *publicCheckpoint(&r))
	}
	return result, nil
}

func checkCheckpoint(r *request, p *tool.CheckpointParams) error {
	if p.Name != "" && (len(p.Name) > maxNameBytes || strings.Trim(p.Name, "0123456789") == "" || strings.ContainsFunc(p.Name, unicode.IsControl)) {
		return spec.Errorf(spec.SchemaInvalid, "a checkpoint's name is one line of up to %d bytes, and not a number", maxNameBytes).
			WithHint("choose a name such as before-upgrade")
	}
	r.Detail["name"] = p.Name
	return nil
}

func takeCheckpoint(ctx context.Context, a *admitted, history *checkpoint.History, p *tool.CheckpointParams) (any, error) {
	// The guard catches up, so that no new credential is stored.
	a.Session.Judge()
	record, leftOut, err := history.Mark(ctx, p.Name, named(a.Call, ""), a.Progress)
	if err != nil {
		return nil, err
	}
	a.Detail["checkpoint"] = record.ID
	return &tool.CheckpointResult{Checkpoint: *publicCheckpoint(&record), LeftOut: listed(leftOut, new(bool), publicNote), LeftOutCount: len(leftOut)}, nil
}

// checkpointCalls is `realmctl run --checkpoint`.
func checkpointCalls(_ context.Context, a *admitted, _ *checkpoint.History, _ *struct{}) (any, error) {
	a.Session.Checkpoints().Want()
	return struct{}{}, nil
}
