package dispatch

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"realm/hostfs/checkpoint"
	"realm/shim/internal/session"
	"realm/shim/tool"
	"realm/spec"
)

const (
	maxNameBytes    = 100
	maxSummaryBytes = 200
	// maxNotedBytes of paths in each of a value's lists keep it within one message.
	maxNotedBytes = 96 << 10
)

func (d *Dispatcher) checkpoints() *session.Checkpoints {
	return session.GuardOf[*session.Checkpoints](d.session)
}

// checkpointed is the outermost observer, so that what a guard takes away after
// a call is never stored as the call's work.
func (d *Dispatcher) checkpointed(ctx context.Context, c *Call, how change) (leave func(), err error) {
	if !d.checkpoints().Active() {
		return func() {}, nil
	}
	history, err := d.checkpoints().History()
	if err != nil {
		return nil, err
	}
	// A job's start is observed only until it returns, like any other command.
	call := checkpoint.Call{CallID: c.ID, Summary: c.summary, Uncertain: how == byInteractive && c.Stream != nil}
	span, notices, err := history.Begin(ctx, call, c.Progress)
	if err != nil {
		return nil, err
	}
	c.Notices = append(c.Notices, notices...)
	return func() {
		outcome, err := span.End(c.Progress)
		if c.Notices = append(c.Notices, outcome.Notices...); err != nil {
			e := spec.Classify(err, spec.CheckpointFailed)
			c.Notices = append(c.Notices, spec.Notice{Kind: "checkpoint", Message: e.Reason, Hint: e.Hint})
		} else if outcome.ID != 0 {
			c.Detail["checkpoint"] = outcome.ID
		}
	}, nil
}

// summarize words a call from the Detail of its admission line, which is
// already free of secrets and content.
func summarize(c *Call) string {
	summary := c.Tool
	if argv, ok := c.Detail["argv"].([]string); ok {
		summary += " " + strings.Join(argv, " ")
	} else if path, ok := c.Detail["path"].(string); ok {
		summary += " " + path
	} else if size, ok := c.Detail["scriptBytes"]; ok {
		summary += fmt.Sprintf(" [a script of %d bytes]", size)
	}
	if len(summary) > maxSummaryBytes {
		summary = strings.ToValidUTF8(summary[:maxSummaryBytes], "") + "…"
	}
	return summary
}

func publicCheckpoint(r *checkpoint.Record) *tool.Checkpoint {
	if r == nil {
		return nil
	}
	return &tool.Checkpoint{
		ID: r.ID, Kind: string(r.Cause), Name: r.Name, At: r.At, SessionID: r.Session,
		CallID: r.CallID, Summary: r.Summary, Uncertain: r.Uncertain, ChangeCounts: tool.ChangeCounts(r.Counts),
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

func leftOutOf(history *checkpoint.History, r checkpoint.Record) ([]tool.LeftOut, int, error) {
	notes, err := history.LeftOut(r)
	if err != nil {
		return nil, 0, spec.Classify(err, spec.CheckpointFailed)
	}
	return listed(notes, new(bool), publicNote), len(notes), nil
}

func (d *Dispatcher) admitToHistory(c *Call) (*checkpoint.History, error) {
	history, err := d.checkpoints().History()
	if err != nil {
		return nil, err
	}
	return history, d.admit(c, false)
}

func (d *Dispatcher) history(_ context.Context, c *Call, _ *struct{}) (any, error) {
	history, err := d.admitToHistory(c)
	if err != nil {
		return nil, err
	}
	records, size := history.Records()
	result := &tool.HistoryResult{Checkpoints: []tool.Checkpoint{}, LeftOut: []tool.LeftOut{}, StoreBytes: size}
	for _, r := range records {
		result.Checkpoints = append(result.Checkpoints, *publicCheckpoint(&r))
	}
	if len(records) > 0 {
		result.LeftOut, result.LeftOutCount, err = leftOutOf(history, records[len(records)-1])
	}
	return result, err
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
	err = d.untilStopping(ctx, func(ctx context.Context) (err error) {
		record, err = history.Mark(ctx, p.Name, checkpoint.Call{CallID: c.ID}, c.Progress)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.Detail["checkpoint"] = record.ID
	result := &tool.CheckpointResult{Checkpoint: *publicCheckpoint(&record)}
	result.LeftOut, result.LeftOutCount, err = leftOutOf(history, record)
	return result, err
}

// checkpointCalls is `realmctl run --checkpoint`.
func (d *Dispatcher) checkpointCalls(_ context.Context, c *Call, _ *struct{}) (any, error) {
	if _, err := d.admitToHistory(c); err != nil {
		return nil, err
	}
	d.checkpoints().Want()
	return struct{}{}, nil
}
