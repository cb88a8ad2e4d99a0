package checkpoint

import (
	"fmt"
	"slices"
	"strconv"

	"realm/hostfs/checkpoint/internal/journal"
	"realm/hostfs/checkpoint/internal/store"
	"realm/spec"
)

// key is the same for equal requests, so that an undo that was cut short is recognised
// when the user repeats it. Once an undo without Step or To has finished, the same key
// means the step before.
func (r *Request) key() string {
	return fmt.Sprintf("%.16s", store.Sum(fmt.Appendf(nil, "%d %q %q", r.Step, r.To, r.Paths)))
}

// choose returns the records to revert, and sets the plan's Reverted or Target.
func (p *planner) choose() (chosen []Record, err error) {
	r, at := &p.request, 0
	switch {
	case r.To != "":
		if at, err = find(p.records, r.To); err != nil {
			return nil, err
		}
		p.Target = new(p.records[at])
		if p.Target.Gap {
			p.Conflicts = append(p.Conflicts, Note{self, "some of the steps since were dropped for room"})
		}
		p.records = p.records[at+1:]
		return slices.DeleteFunc(slices.Clone(p.records), func(r Record) bool { return !r.byCall() }), nil
	case r.Step != 0:
		at, err = findStep(p.records, r.Step)
	default:
		at, err = p.last()
	}
	if err != nil {
		return nil, err
	}
	p.Reverted = new(p.records[at])
	chosen = stepsOf(p.records, at)
	// An earlier run of this undo may have been cut short. Its changes are reverted too, so
	// that the plan starts from the state before it.
	chosen = append(chosen, attempts(p.records[at+1:], r.key())...)
	p.records = p.records[at:]
	return chosen, nil
}

// stepsOf returns the step at an index, or all of a turn's or of an undo's.
func stepsOf(records []Record, at int) []Record {
	switch r := records[at]; r.Cause {
	case AtPrompt:
		return slices.DeleteFunc(slices.Clone(records[at:]), func(later Record) bool { return later.Turn != r.ID })
	case ByUndo:
		return append(attempts(records[:at], r.Undoes), r)
	}
	return []Record{records[at]}
}

// attempts returns the undos with a key that were cut short since one last finished.
func attempts(records []Record, key string) (found []Record) {
	for _, r := range records {
		if r.Cause != ByUndo || r.Undoes != key {
			continue
		} else if r.Unfinished {
			found = append(found, r)
		} else {
			found = nil
		}
	}
	return found
}

// last returns the index of the step that last changed something in the paths.
func (p *planner) last() (int, error) {
	var steps []int
	for i, r := range p.records {
		if r.byCall() && (!r.Unfinished || r.Undoes != p.request.key()) {
			steps = append(steps, i)
		}
	}
	slices.SortStableFunc(steps, func(a, b int) int { return p.records[a].At.Compare(p.records[b].At) })
	for _, i := range slices.Backward(steps) {
		changes, err := p.changesOf(&p.records[i])
		if err != nil || slices.ContainsFunc(changes, func(c journal.Change) bool { return touches(&c, p.request.Paths) }) {
			return i, err
		}
	}
	err := spec.Errorf(spec.NotFound, "no step that is on record has changed anything there")
	if paths := p.request.Paths; len(paths) == 1 {
		if id, notNumber := strconv.Atoi(paths[0]); notNumber == nil && id > 0 {
			return 0, spec.Errorf(spec.NotFound, "no step has changed a path named %q", paths[0]).
				WithHint("revert step %d alone with `realmctl undo --step %[1]d`, or all after it with `realmctl undo --to %[1]d`", id)
		}
	}
	return 0, err.WithHint("see the steps with `realmctl history`, and return to a checkpoint with --to")
}

// Undone reports whether the last step of a call stands reverted as a whole.
func (h *History) Undone(callID string) bool {
	defer h.lock()()
	records := h.all()
	var undone func(at int) bool
	undone = func(at int) bool {
		id := records[at].ID
		for i := len(records) - 1; i > at; i-- {
			r := &records[i]
			if (r.Reverts == id || r.ReturnsTo != 0 && r.ReturnsTo < id) && !r.Unfinished && !undone(i) {
				return true
			}
		}
		return false
	}
	for i, r := range slices.Backward(records) {
		if r.Cause == ByCall && r.CallID == callID {
			return undone(i)
		}
	}
	return false
}
