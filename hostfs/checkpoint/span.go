package checkpoint

import (
	"context"
	"fmt"
	"slices"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/journal"
	"realm/spec"
)

// Origin describes a call whose changes are to be recorded.
type Origin = journal.Origin

// TakesCommands reports whether argv starts a shell or an agent, whose commands
// should be steps of their own.
func TakesCommands(argv []string) bool { return journal.TakesCommands(argv) }

// Mark is what an agent inside says of its own work.
type Mark = journal.Mark

// The marks, which package journal describes.
const (
	MarkPrompt = journal.MarkPrompt
	MarkStop   = journal.MarkStop
	MarkTool   = journal.MarkTool
	MarkDone   = journal.MarkDone
)

// Span is a call that may be changing the workspace. All but End allow nil.
type Span struct {
	h *History
	// source is nil for a call that snapshots record.
	source *journal.Source
	call   Call
}

// Outcome is what a call should tell of its record.
type Outcome struct {
	// ID is 0 if the call changed nothing.
	ID      int
	Notices []spec.Notice
}

// Begin readies the recording of a call whose every change will be reported,
// by the gate or to its Observer. It waits for nothing. End must follow.
func (h *History) Begin(o Origin) *Span {
	o.Call.Session = h.Session
	return &Span{h: h, source: h.journal.Begin(o)}
}

// Exact reports whether the call's changes are recorded as they are made.
func (s *Span) Exact() bool { return s != nil && s.source != nil }

// Mark labels what the call does next. label holds no secret.
func (s *Span) Mark(kind Mark, label string) {
	if s.Exact() {
		s.source.Mark(kind, label)
	}
}

// Observer records what Realm itself changes for the call. It is nil if
// snapshots see to that.
func (s *Span) Observer() hostfs.Observer {
	if !s.Exact() {
		return nil
	}
	return s.source.Observer()
}

// Notices tells, once, of what an undo could not bring back.
func (s *Span) Notices() (notices []spec.Notice) {
	if !s.Exact() {
		return nil
	}
	for _, l := range s.source.Losses() {
		notices = append(notices, lossNotice(l.Path, l.Why, l.Count))
	}
	return notices
}

func lossNotice(path string, why Kind, count int) spec.Notice {
	message := fmt.Sprintf("no copy of %q is kept: %v", path, why)
	if count > 1 {
		message += fmt.Sprintf(" (and %d more)", count-1)
	}
	return spec.Notice{Kind: "checkpoint", Message: message, Hint: "undo cannot restore what is not kept; `realmctl history` lists it"}
}

// End ends the call's step. Its Notices are still to be taken.
func (s *Span) End(progress Progress) (Outcome, error) {
	if s.source != nil {
		return Outcome{ID: s.source.End()}, nil
	}
	h := s.h
	defer h.lock()()
	h.running = slices.DeleteFunc(h.running, func(other *Span) bool { return other == s })
	// Not even a cancelled call's changes may pass for the host's.
	id, found, err := h.account(context.Background(), Record{Cause: ByCall, Call: s.call}, false, progress)
	if err != nil {
		h.orphan = &s.call
		return Outcome{}, err
	}
	h.mark()
	return Outcome{id, unsavedNotices(found)}, nil
}
