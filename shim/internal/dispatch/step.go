package dispatch

import (
	"context"
	"fmt"
	"strings"

	"realm/hostfs/checkpoint"
	"realm/shim/internal/audit"
	"realm/spec"
)

const maxSummaryBytes = 200

// checkpointed is the outermost observer, so that what a guard takes away after
// a call is never stored as the call's work.
func (d *Dispatcher) checkpointed(ctx context.Context, c *Call, how change) (leave func(), err error) {
	span, notices, err := d.checkpoints().Begin(ctx, c.origin(how), c.Progress)
	if err != nil || span == nil {
		return func() {}, err
	}
	c.span, c.Notices = span, append(c.Notices, notices...)
	return func() {
		// A job's step ends with the job. Snapshots cannot tell its writes from
		// the host's, and so cover only its start.
		if c.outlived && span.Exact() {
			return
		}
		outcome, err := span.End(c.Progress)
		if c.Notices = append(append(c.Notices, outcome.Notices...), span.Notices()...); err != nil {
			e := spec.Classify(err, spec.CheckpointFailed)
			c.Notices = append(c.Notices, spec.Notice{Kind: "checkpoint", Message: e.Reason, Hint: e.Hint})
		} else if outcome.ID != 0 {
			c.Detail["checkpoint"] = outcome.ID
		}
	}, nil
}

// endJobStep returns what could not be kept of a job's changes.
func endJobStep(span *checkpoint.Span) []spec.Notice {
	if span.Exact() {
		// Only a snapshot can fail.
		_, _ = span.End(nil)
	}
	return span.Notices()
}

func (c *Call) named(summary string) checkpoint.Call {
	return checkpoint.Call{CallID: c.ID, Summary: summary, By: validText(fmt.Sprintf("%.32s", c.Surface))}
}

func (c *Call) origin(how change) checkpoint.Origin {
	o := checkpoint.Origin{Call: c.named(c.summary)}
	if how == byFileTool {
		return o
	}
	// The history outlives the call, and must not hold on to all of its arguments.
	name, words := c.Tool, audit.Opening(c.command)
	// Redacting takes time, so it waits for the first change.
	o.Number, o.Summarize = c.Number, func() string { return clip(name + " " + audit.Command(words)) }
	if o.Hosts = c.Surface == "acp" && c.Stream != nil && c.Stream.Background; c.agent != nil {
		o.Hosts, o.Agent = true, c.agent.name
	}
	if o.Hosts || how == byInteractive && c.Stream != nil || checkpoint.TakesCommands(c.command) {
		o.Describe = func(argv []string) string { return clip(audit.Command(argv)) }
	}
	return o
}

// summarize words a file tool's call from the Detail of its admission line,
// which is already free of secrets and content.
func summarize(c *Call) string {
	if path, ok := c.Detail["path"].(string); ok {
		return clip(c.Tool + " " + path)
	}
	return c.Tool
}

func clip(summary string) string {
	if len(summary) > maxSummaryBytes {
		return strings.ToValidUTF8(summary[:maxSummaryBytes], "") + "…"
	}
	return validText(summary)
}
