package dispatch

import (
	"context"
	"strings"
	"unicode"

	"realm/hostfs/checkpoint"
	"realm/shim/internal/session"
	"realm/shim/tool"
	"realm/spec"
)

const (
	maxNameBytes = 100
	// maxNotedBytes of paths in each of a value's lists keep it within one message.
	maxNotedBytes = 96 << 10
)

func (d *Dispatcher) checkpoints() *session.Checkpoints {
	return session.GuardOf[*session.Checkpoints](d.session)
}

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

func (d *Dispatcher) admitToHistory(c *Call) (*checkpoint.History, error) {
	d.checkpoints().MakeRoom()
	history, err := d.checkpoints().History()
	if err != nil {
		return nil, err
	}
	return history, d.admit(c, false)
}

func (d *Dispatcher) checkHistory(c *Call, p *tool.HistoryParams) error {
	return d.checkPaths(c, p.Paths)
}

func (d *Dispatcher) history(_ context.Context, c *Call, p *tool.HistoryParams) (any, error) {
	history, err := d.admitToHistory(c)
	if err != nil {
		return nil, err
	}
	listing, err := history.List(p.Paths)
	if err != nil {
		return nil, err
	}
	result := &tool.HistoryResult{
		Checkpoints: []tool.Checkpoint{}, StoreBytes: listing.Bytes,
		LeftOut: listed(listing.LeftOut, new(bool), publicNote), LeftOutCount: len(listing.LeftOut),
	}
	records := listing.Records
	if !c.User {
		result.Omitted = max(0, len(records)-tool.MaxListedSteps)
	}
	for _, r := range records[result.Omitted:] {
		result.Checkpoints = append(result.Checkpoints, *publicCheckpoint(&r))
	}
	return result, nil
}

func checkCheckpoint(c *Call, p *tool.CheckpointParams) error {
	if p.Name != "" && (len(p.Name) > maxNameBytes || strings.Trim(p.Name, "0123456789") == "" || strings.ContainsFunc(p.Name, unicode.IsControl)) {
		return spec.Errorf(spec.SchemaInvalid, "a checkpoint's name is one line of up to %d bytes, and not a number", maxNameBytes).
			WithHint("choose a name such as before-upgrade")
	}
	c.Detail["name"] = p.Name
	return nil
}

func (d *Dispatcher) checkpoint(ctx context.Context, c *Call, p *tool.CheckpointParams) (any, error) {
	history, err := d.admitToHistory(c)
	if err != nil {
		return nil, err
	}
	var record checkpoint.Record
	var leftOut []checkpoint.Note
	// The guard catches up, so that no new credential is stored.
	d.session.Judge()
	err = d.untilStopping(ctx, func(ctx context.Context) (err error) {
		record, leftOut, err = history.Mark(ctx, p.Name, c.named(""), c.Progress)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.Detail["checkpoint"] = record.ID
	return &tool.CheckpointResult{Checkpoint: *publicCheckpoint(&record), LeftOut: listed(leftOut, new(bool), publicNote), LeftOutCount: len(leftOut)}, nil
}

// checkpointCalls is `realmctl run --checkpoint`.
func (d *Dispatcher) checkpointCalls(_ context.Context, c *Call, _ *struct{}) (any, error) {
	if _, err := d.admitToHistory(c); err != nil {
		return nil, err
	}
	d.checkpoints().Want()
	return struct{}{}, nil
}
