package checkpoint

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// BeginUngated is Begin for a session without the gate. It saves what the host
// has changed, and End takes whatever changes until then for the call's.
func (h *History) BeginUngated(ctx context.Context, o Origin, progress Progress) (*Span, []spec.Notice, error) {
	defer h.lock()()
	if !h.begun {
		if err := h.accountForCalls(ctx, progress); err != nil {
			return nil, nil, err
		}
		h.begun = true
		h.setFilter(newFilter(h.Policy, h.readFile))
	}
	found, err := h.catchUp(ctx, false, progress)
	if err != nil {
		return nil, nil, err
	}
	call := o.Call
	// A snapshot cannot tell a command's changes from what the user saved meanwhile, so a
	// command's record is uncertain. A file tool, whose Number is 0, is over too soon for
	// that.
	if call.Session, call.Uncertain = h.Session, o.Number != 0; o.Summarize != nil {
		call.Summary = o.Summarize()
	}
	s := &Span{h: h, call: call}
	h.running = append(h.running, s)
	h.mark()
	return s, unsavedNotices(found), nil
}

// accountForCalls records what the calls without the gate have changed so far:
// those that are running, or the one that a shim died in.
func (h *History) accountForCalls(ctx context.Context, progress Progress) error {
	if h.orphan == nil && len(h.running) == 0 {
		return nil
	}
	defer h.rest()
	// The call may have edited .gitignore to hide its changes, so use the filter of the
	// snapshot before it.
	for i := len(h.records) - 1; i >= 0 && h.filter == nil; i-- {
		if h.records[i].hasTree() {
			rules, err := h.filterOf(&h.records[i])
			if err != nil {
				return h.failed(err)
			}
			h.setFilter(rules)
		}
	}
	if h.filter == nil {
		h.orphan = nil
		return nil
	}
	_, err := h.catchUp(ctx, true, progress)
	return err
}

// catchUp accounts for what has changed since the last snapshot.
func (h *History) catchUp(ctx context.Context, thorough bool, progress Progress) ([]difference, error) {
	r := Record{Cause: ByHost, Call: Call{Session: h.Session}}
	switch {
	case len(h.running) > 0:
		r = Record{Cause: ByCall, Call: h.running[len(h.running)-1].call}
	case h.orphan != nil:
		r = Record{Cause: ByCall, Call: *h.orphan}
		r.Uncertain = true
	case !h.started:
		r.Cause = AtStart
	}
	_, found, err := h.account(ctx, r, thorough, progress)
	if err == nil && h.orphan != nil {
		h.orphan = nil
		h.mark()
	}
	return found, err
}

// account stores r if the workspace has changed, and returns its id.
func (h *History) account(ctx context.Context, r Record, thorough bool, progress Progress) (id int, found []difference, err error) {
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
	first := h.base == Hash{}
	if r.Base = h.base; first {
		if r.Base, err = h.store.Put(nil); err != nil {
			return 0, nil, err
		}
	}
	if found, err = h.forest().compare(r.Base, r.Tree); err != nil {
		return 0, nil, err
	}
	if first {
		r.Cause, r.Base = AtStart, r.Tree
	} else if r.describeDifferences(found); r.Counts == (Counts{}) && !slices.ContainsFunc(found, becomesHeld) {
		h.base = r.Tree
		return 0, found, nil
	}
	records := []Record{r}
	if r.Cause == ByCall && r.Session == h.Session && !h.started {
		// The session's start is recorded with its first change, so that a session that changes
		// nothing leaves no record.
		records = []Record{{Cause: AtStart, Call: Call{Session: h.Session}, Base: r.Base, Tree: r.Base}, r}
	}
	if r, err = h.commitSnapshots(records...); err != nil {
		return 0, nil, err
	}
	h.started = h.started || records[0].Cause == AtStart
	h.tidy()
	return r.ID, found, nil
}

func (r *Record) describeDifferences(found []difference) {
	for _, d := range found {
		if !d.real() {
			continue
		}
		r.add(d.Old.Kind, d.New.Kind)
		if len(r.Paths) < maxNamedPaths && d.Old.Kind != Dir && d.New.Kind != Dir && !inDotGit(d.Path) {
			r.Paths = append(r.Paths, shorten(d.Path))
		}
	}
}

// commitSnapshots numbers records and stores them. It returns the last.
func (h *History) commitSnapshots(records ...Record) (Record, error) {
	filter, err := h.store.Put(h.filter.encode())
	if err != nil {
		return Record{}, err
	}
	for i := range records {
		records[i] = h.stamped(records[i])
		records[i].Filter = filter
	}
	if err := h.commit(note{Add: records}); err != nil {
		return Record{}, err
	}
	h.base = h.storedBase
	return records[len(records)-1], nil
}

// accountForUndo moves the base past an undo. The undo is on record as a step, and the
// next snapshot would otherwise record its changes again, as the host's. That is all the
// harm of a failure here.
func (h *History) accountForUndo(ctx context.Context) {
	if !h.begun {
		return
	}
	tree, err := h.snapshot(ctx, false, nil)
	if err == nil {
		err = h.commit(note{Base: tree})
	}
	if h.base = tree; err != nil {
		h.abandon()
	}
}

// becomesHeld reports whether a path that was left out is now stored. The workspace has
// not changed, but the snapshot must be committed, or a call could destroy content that
// is not yet on disk.
func becomesHeld(d difference) bool { return d.Old.Kind.LeftOut() && d.New.Kind.Held() }

// unsavedNotices tells of what an undo could not bring back.
func unsavedNotices(found []difference) []spec.Notice {
	lost := slices.DeleteFunc(slices.Clone(found), func(d difference) bool {
		return !d.New.Kind.Unsaved() && (!d.real() || !d.Old.Kind.LeftOut())
	})
	if len(lost) == 0 {
		return nil
	}
	why := lost[0].New.Kind
	if why == Absent {
		why = lost[0].Old.Kind
	}
	return []spec.Notice{lossNotice(lost[0].Path, why, len(lost))}
}

// Mark takes a snapshot, and returns it with what it leaves out. name may be empty.
func (h *History) Mark(ctx context.Context, name string, call Call, progress Progress) (Record, []Note, error) {
	defer h.lock()()
	h.journal.Split()
	err := h.accountForCalls(ctx, progress)
	if err == nil && h.begun {
		_, err = h.catchUp(ctx, true, progress)
	}
	if err != nil {
		return Record{}, nil, err
	}
	defer h.rest()
	r := Record{Cause: Marked, Name: name, Call: call, Tree: h.base}
	if r.Session = h.Session; !h.begun {
		h.journal.DropCaches(h.Policy.MaxBytes/2, "")
		h.setFilter(newFilter(h.Policy, h.readFile))
		r.Tree, err = h.snapshot(ctx, true, progress)
	}
	if r.Base = r.Tree; err == nil {
		r, err = h.commitSnapshots(r)
	}
	if err != nil {
		if err = h.failed(err); ctx.Err() != nil {
			err = ctx.Err()
		}
		return Record{}, nil, err
	}
	h.tidy()
	notes, err := h.leftOut(&r)
	return r, notes, err
}

func (h *History) readMarker() {
	text, _ := os.ReadFile(h.path("running"))
	var call Call
	if json.NewDecoder(strings.NewReader(string(text))).Decode(&call) == nil && call.Session != "" {
		h.orphan = &call
	}
}

// mark writes the running call to a file, so that if the shim is killed, the next one
// records the changes as that call's. Without the file they would pass for the host's,
// which only makes undo more careful. So the write is not synced, and may fail.
func (h *History) mark() {
	text := []byte("{}")
	if len(h.running) > 0 {
		text, _ = json.Marshal(h.running[len(h.running)-1].call)
	}
	if h.marker == nil {
		h.marker, _ = os.OpenFile(h.path("running"), os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	}
	_, _ = h.marker.WriteAt(text, 0)
}
