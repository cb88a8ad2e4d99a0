package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"realm/hostfs/checkpoint/internal/journal"
)

// The growth that is not worth a rewrite of the store. Objects count as well as
// bytes, since each takes memory in the index, however small it is.
const (
	minGarbageBytes   = 64 << 20
	minGarbageObjects = 4096
)

// sessionStart returns the index of the record that the last session with a
// changing call began from, or -1.
func sessionStart(records []Record) int {
	for i, r := range slices.Backward(records) {
		if r.Cause != ByCall || r.Idle {
			continue
		}
		if j := slices.IndexFunc(records[:i], func(earlier Record) bool { return earlier.Session == r.Session && earlier.Cause == AtStart }); j >= 0 {
			return j
		}
		return max(0, i-1)
	}
	return -1
}

// expire adds to n what retention does to records. Steps that changed only
// caches go first. No number of steps pushes out a named checkpoint or the start
// of the last session, whose oldest steps are joined instead of dropped: its
// diff and a return to its start need them all.
func (h *History) expire(records []Record, n *note) error {
	keep := h.Policy.Keep
	// An agent reads far more often than it writes, so idle steps are counted apart.
	idle := slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return !r.Idle })
	records = slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return r.Idle })
	for i := 0; i < len(records)-2 && len(records)-len(n.Drop) > keep; i++ {
		if records[i].Cache {
			n.Drop = append(n.Drop, records[i].ID)
		}
	}
	records = note{Drop: n.Drop}.applyTo(records)
	for i, r := range idle {
		// An idle step also goes once the steps around it are joined or dropped, since its id
		// would name a state that can no longer be restored.
		if i < len(idle)-keep || len(records) > keep && r.ID < records[len(records)-keep-1].ID {
			n.Drop = append(n.Drop, r.ID)
		}
	}
	start, runs := sessionStart(records), [][]Record{nil}
	for i, r := range records[:max(0, len(records)-keep)] {
		renamed := slices.ContainsFunc(records[i+1:], func(later Record) bool { return later.Name == r.Name })
		switch last := len(runs) - 1; {
		case i == start || r.Name != "" && !renamed:
			runs = append(runs, nil)
		case start >= 0 && i > start && !records[start].hasTree() && r.byCall():
			runs[last] = append(runs[last], r)
		default:
			n.Drop = append(n.Drop, r.ID)
		}
	}
	for _, run := range runs {
		// Joining reads every step of the run, so wait until the run is long enough to be worth
		// it.
		if len(run) < 2+keep/8 {
			continue
		}
		joined, err := h.fold(run)
		if err != nil {
			return err
		}
		// The joined record has the id of the run's last step, which this note may also add. It
		// goes first, since of two with one id the first wins.
		n.Add = append([]Record{joined}, n.Add...)
		for _, r := range run[:len(run)-1] {
			n.Drop = append(n.Drop, r.ID)
		}
	}
	return nil
}

// fold joins steps into one, which has the id of the last.
func (h *History) fold(run []Record) (Record, error) {
	changes, err := h.changesOfAll(run)
	if err != nil {
		return Record{}, err
	}
	// Where one edit of a file follows another, the state in between goes.
	joined, edits := changes[:0], map[string]int{}
	for _, c := range changes {
		i, follows := edits[c.Path]
		delete(edits, c.Path)
		delete(edits, c.From)
		if c.From != "" || c.Flags != 0 || c.New.Kind != File {
			joined = append(joined, c)
		} else if follows && c.Old.Hash != (Hash{}) && joined[i].New.Hash == c.Old.Hash && joined[i].New.Mode == c.Old.Mode {
			joined[i].New, edits[c.Path] = c.New, i
		} else {
			joined, edits[c.Path] = append(joined, c), len(joined)
		}
	}
	last := run[len(run)-1]
	r := Record{ID: last.ID, Cause: ByCall, At: last.At, Call: Call{Session: last.Session, CallID: last.CallID}, Folders: map[string]journal.Usage{}}
	for _, step := range run {
		r.Folded, r.Uncertain = r.Folded+max(1, step.Folded), r.Uncertain || step.Uncertain
		if step.CallID != r.CallID {
			r.CallID = ""
		}
		for key, usage := range step.Folders {
			// A step that is only now being committed needs its key on record.
			if usage != (journal.Usage{}) || h.journal.Usage(key) != usage {
				r.Folders[key] = usage
			}
		}
	}
	r.Summary = fmt.Sprintf("%d earlier steps", r.Folded)
	r.describeChanges(joined)
	r.Changes, err = h.store.Put(journal.Encode(joined))
	return r, err
}

// makeRoom is the journal's MakeRoom.
func (h *History) makeRoom(need int64) {
	defer h.lock()()
	if limit := h.Policy.MaxBytes; h.pack(context.Background(), packAll) == nil && need > 0 && h.bytes()+need > limit {
		h.shrink(min(limit/2, limit-need), need)
	}
}

// tidy rewrites the store without its garbage once it has doubled, so that the
// copying costs no more than the writing did, or when it nears its cap. It
// follows a commit.
func (h *History) tidy() {
	size, limit := h.store.Bytes(), h.Policy.MaxBytes
	h.journal.DropCaches(limit/4, "")
	crowded := h.store.Len()-h.indexed >= max(h.indexed, minGarbageObjects)
	switch grown := size - h.compacted; {
	case h.bytes() >= limit/4*3 && grown >= limit/16:
		h.shrink(limit/2, 0)
	case crowded || grown >= max(h.compacted, minGarbageBytes):
		h.shrink(limit, 0)
	}
}

// shrink drops the oldest records past budget, and all garbage. If that would
// not make need more bytes fit, it drops nothing. A failure leaves the store as
// it was, for the next time.
func (h *History) shrink(budget, need int64) {
	size, before := h.store.Bytes(), h.records
	h.compacted, h.indexed = size, h.store.Len()
	s := &survey{History: h, live: map[Hash]bool{}, walked: map[Hash]bool{}}
	records := s.survivors(budget)
	if s.err != nil || need > 0 && s.size+need > h.Policy.MaxBytes || len(records) == len(before) && s.packed > size-size/32 {
		return
	}
	data, err := json.Marshal(note{Add: records, Base: h.storedBase})
	if err != nil {
		return
	}
	err = h.store.Rewrite(slices.Collect(maps.Keys(s.live)), data)
	// Rewrite can fail after the new store has replaced the old, which its size shows. The
	// dropped records are gone then too.
	if err == nil || h.store.Bytes() != size {
		h.records, h.compacted, h.indexed = records, h.store.Bytes(), h.store.Len()
		h.removeFolders(before)
	}
}

// survey finds what records need of the store.
type survey struct {
	*History
	live, walked map[Hash]bool
	// size is the room that they take, and packed the store's part of it.
	size, packed int64
	err          error
}

func (s *survey) need(hash Hash) {
	room, err := s.store.Reach(hash, s.live)
	if s.size, s.packed = s.size+room, s.packed+room; s.err == nil {
		s.err = err
	}
}

func (s *survey) needTree(tree Hash) {
	visit := func(_ string, e Entry) bool {
		s.need(e.Hash)
		fresh := e.Kind == Dir && !s.walked[e.Hash]
		if fresh {
			s.walked[e.Hash] = true
		}
		return fresh
	}
	if tree != (Hash{}) && visit("", top(tree)) && s.err == nil {
		if err := s.forest().walk("", top(tree), visit); err != nil {
			s.err = err
		}
	}
}

func (s *survey) needRecord(r *Record) {
	s.need(r.Filter)
	s.needTree(r.Base)
	s.needTree(r.Tree)
	for key := range r.Folders {
		s.size += s.journal.Usage(key).Bytes
	}
	if s.need(r.Changes); r.Changes == (Hash{}) {
		return
	}
	changes, err := s.changesOf(r)
	if err != nil {
		s.err = err
	}
	for i := range changes {
		s.need(changes[i].Old.Hash)
		s.need(changes[i].New.Hash)
	}
}

// survivors keeps the newest records that fit in budget, besides those that are never dropped for room.
func (s *survey) survivors(budget int64) (records []Record) {
	all := s.records
	kept, start := make([]bool, len(all)), sessionStart(all)
	// The steps that the store does not hold yet stay in any case.
	s.size = s.journal.Bytes()
	for _, r := range all {
		for key := range r.Folders {
			usage := s.journal.Usage(key)
			s.size -= usage.Bytes + usage.CacheBytes
		}
	}
	s.needTree(s.base)
	s.needTree(s.storedBase)
	for i := range all {
		if kept[i] = i == start || all[i].Name != "" || i == len(all)-1; kept[i] {
			s.needRecord(&all[i])
		}
	}
	for i := len(all) - 1; i >= 0; i-- {
		if kept[i] {
			continue
		}
		// The record that does not fit is found by trying it.
		size, packed, live := s.size, s.packed, len(s.live)
		if s.needRecord(&all[i]); s.size > budget && (len(s.live) > live || s.size > size) {
			s.live, s.walked, s.size, s.packed = map[Hash]bool{}, map[Hash]bool{}, 0, 0
			s.needAgain(all, kept)
			s.size, s.packed = size, packed
			break
		}
		kept[i] = true
	}
	for i, r := range all {
		if kept[i] {
			r.Gap = r.Gap || i == start && !r.hasTree() && slices.Contains(kept[i:], false)
			records = append(records, r)
		}
	}
	return records
}

func (s *survey) needAgain(all []Record, kept []bool) {
	s.needTree(s.base)
	s.needTree(s.storedBase)
	for i := range all {
		if kept[i] {
			s.needRecord(&all[i])
		}
	}
}
