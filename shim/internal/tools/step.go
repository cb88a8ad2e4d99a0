package tools

import (
	"context"
	"fmt"
	"strings"

	"realm/hostfs/checkpoint"
	"realm/shim/internal/audit"
	"realm/shim/internal/dispatch"
	"realm/spec"
)

const maxSummaryBytes = 200

// recordStep records the call's changes in the history. It is the outermost observer, so
// that a file which the guard moves to quarantine after the call is gone before the
// snapshot is taken.
func (w *work) recordStep(ctx context.Context) (leave func(), err error) {
	span, notices, err := w.Session.Checkpoints().Begin(ctx, w.origin(), w.Progress)
	if err != nil || span == nil {
		return func() {}, err
	}
	w.span, w.Notices = span, append(w.Notices, notices...)
	return func() {
		// With the gate, a job's step goes on until the job ends. Without it, snapshots cannot
		// tell the job's writes from the host's, so the record ends with this call.
		if w.outlived && span.Exact() {
			return
		}
		outcome, err := span.End(w.Progress)
		if w.Notices = append(append(w.Notices, outcome.Notices...), span.Notices()...); err != nil {
			e := spec.Classify(err, spec.CheckpointFailed)
			w.Notices = append(w.Notices, spec.Notice{Kind: "checkpoint", Message: e.Reason, Hint: e.Hint})
		} else if outcome.ID != 0 {
			w.Detail["checkpoint"] = outcome.ID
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

func named(c *dispatch.Call, summary string) checkpoint.Call {
	return checkpoint.Call{CallID: c.ID, Summary: summary, By: validText(fmt.Sprintf("%.32s", c.Surface))}
}

func (w *work) origin() checkpoint.Origin {
	o := checkpoint.Origin{Call: named(w.Call, w.summary)}
	if w.how == byFileTool {
		return o
	}
	// The history outlives the call, so it gets only the start of the command: the arguments
	// can take 2 MiB.
	name, words := w.Tool, audit.Opening(w.command)
	// Redacting takes time, so it waits for the first change.
	o.Number, o.Summarize = w.Number, func() string { return clip(name + " " + audit.Command(words)) }
	if o.Hosts = w.Surface == "acp" && w.Stream != nil && w.Stream.Background; w.agent != nil {
		o.Hosts, o.Agent = true, w.agent.name
	}
	if o.Hosts || w.how == byInteractive && w.Stream != nil || checkpoint.TakesCommands(w.command) {
		o.Describe = func(argv []string) string { return clip(audit.Command(argv)) }
	}
	return o
}

func clip(summary string) string {
	if len(summary) > maxSummaryBytes {
		return strings.ToValidUTF8(summary[:maxSummaryBytes], "") + "…"
	}
	return validText(summary)
}
