package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// LongCall is the time after which a call's changes may well include the user's.
const LongCall = 10 * time.Second

// Span is a call that may be changing the workspace.
type Span struct {
	h     *History
	call  Call
	began time.Time
}

// Outcome is what a call should tell of its checkpoints.
type Outcome struct {
	// ID is 0 if the call changed nothing.
	ID      int
	Notices []spec.Notice
}

func (s *Span) now() Call {
	call := s.call
	call.Uncertain = call.Uncertain || time.Since(s.began) > LongCall
	return call
}

// Begin saves what the host has changed, ahead of a call. End must follow.
func (h *History) Begin(ctx context.Context, call Call, progress Progress) (*Span, []spec.Notice, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changes, err := h.begin(ctx, false, progress)
	if err != nil {
		return nil, nil, err
	}
	call.Session = h.Session
	s := &Span{h, call, time.Now()}
	h.running = append(h.running, s)
	h.mark()
	return s, notices(changes), nil
}

// begin fixes the session's cover, the first time, and catches up.
func (h *History) begin(ctx context.Context, thorough bool, progress Progress) ([]Change, error) {
	if !h.begun {
		// The call that a shim died in is judged under the rules that it began with.
		if h.orphan != nil {
			if _, err := h.catchUp(ctx, true, progress); err != nil {
				return nil, err
			}
		}
		h.begun = true
		h.setCover(newCover(h.Policy, h.readFile))
	}
	return h.catchUp(ctx, thorough, progress)
}

// End saves what the call changed.
func (s *Span) End(progress Progress) (Outcome, error) {
	h := s.h
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running = slices.DeleteFunc(h.running, func(other *Span) bool { return other == s })
	// Not even a cancelled call's changes may pass for the host's.
	id, changes, err := h.account(context.Background(), Record{Cause: ByCall, Call: s.now()}, false, progress)
	if err != nil {
		h.orphan = &s.call
		return Outcome{}, err
	}
	h.mark()
	return Outcome{id, notices(changes)}, nil
}

// catchUp accounts for what has changed since the last look.
func (h *History) catchUp(ctx context.Context, thorough bool, progress Progress) ([]Change, error) {
	r := Record{Cause: ByHost, Call: Call{Session: h.Session}}
	switch {
	case len(h.running) > 0:
		r = Record{Cause: ByCall, Call: h.running[len(h.running)-1].now()}
	case h.orphan != nil:
		r = Record{Cause: ByCall, Call: *h.orphan}
		r.Uncertain = true
	case h.begun && !h.started:
		r.Cause = AtStart
	}
	_, changes, err := h.account(ctx, r, thorough, progress)
	if err == nil && h.orphan != nil {
		h.orphan = nil
		h.mark()
	}
	return changes, err
}

// account stores r if the workspace has changed, and returns its id.
func (h *History) account(ctx context.Context, r Record, thorough bool, progress Progress) (id int, changes []Change, err error) {
	defer func() {
		if err != nil {
			if err = h.failed(err); ctx.Err() != nil {
				err = ctx.Err()
			}
		}
	}()
	if r.Tree, err = h.snapshot(ctx, thorough, progress); err != nil || r.Tree == h.base {
		return 0, nil, err
	}
	first := len(h.records) == 0
	if r.Base = h.base; first {
		if r.Base, err = h.store.Put(nil); err != nil {
			return 0, nil, err
		}
	}
	f := h.forest()
	if changes, err = f.compare(r.Base, r.Tree); err != nil {
		return 0, nil, err
	}
	if first {
		r.Cause, r.Base = AtStart, r.Tree
	} else if r.Counts = countReal(changes); r.Counts == (Counts{}) && !slices.ContainsFunc(changes, gainsCover) {
		h.base = r.Tree
		return 0, changes, nil
	}
	records := []Record{r}
	if r.Cause == ByCall && r.Session == h.Session && !h.started {
		// Made only now, so that a session that changes nothing leaves nothing.
		records = []Record{{Cause: AtStart, Call: Call{Session: h.Session}, Base: r.Base, Tree: r.Base}, r}
	}
	if r, err = h.commit(records...); err != nil {
		return 0, nil, err
	}
	h.started = h.started || records[0].Cause == AtStart
	h.tidy()
	return r.ID, changes, nil
}

// gainsCover is no change, but its content has to be on disk before a call can destroy it.
func gainsCover(c Change) bool { return c.Old.Kind.leftOut() && c.New.Kind.Covered() }

// notices tells of what an undo could not bring back.
func notices(changes []Change) []spec.Notice {
	var paths []string
	var why Kind
	for _, c := range changes {
		if c.New.Kind.unsaved() {
			paths, why = append(paths, c.Path), c.New.Kind
		}
	}
	if len(paths) == 0 {
		return nil
	}
	message := fmt.Sprintf("checkpoints leave out %q: %v", paths[len(paths)-1], why)
	if len(paths) > 1 {
		message += fmt.Sprintf(" (and %d more)", len(paths)-1)
	}
	return []spec.Notice{{Kind: "checkpoint", Message: message, Hint: "undo cannot restore them; `realmctl history` lists all that is left out"}}
}

// Mark takes a checkpoint whether or not anything has changed. name may be empty.
func (h *History) Mark(ctx context.Context, name string, call Call, progress Progress) (Record, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, err := h.catchUp(ctx, true, progress); err != nil {
		return Record{}, err
	}
	call.Session = h.Session
	r, err := h.commit(Record{Cause: Marked, Name: name, Call: call, Base: h.base, Tree: h.base})
	return r, h.failed(err)
}

func (h *History) openMarker() (err error) {
	if h.marker, err = os.OpenFile(h.path("running"), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600); err != nil {
		return err
	}
	var call Call
	if json.NewDecoder(io.LimitReader(h.marker, 1<<20)).Decode(&call) == nil && call.Session != "" && len(h.records) > 0 {
		h.orphan = &call
	}
	return nil
}

// mark notes the running call, so that its changes stay its own if the shim
// is killed. Without the note they would pass for the host's, which undo is
// only more careful with; so it is not synced, and may fail.
func (h *History) mark() {
	text := []byte("{}")
	if len(h.running) > 0 {
		text, _ = json.Marshal(h.running[len(h.running)-1].call)
	}
	_, _ = h.marker.WriteAt(text, 0)
}
