package checkpoint

import (
	"encoding/json"
	"maps"
	"slices"
)

// The growth that is not worth a rewrite of the store. Objects count as well as
// bytes, since each takes memory in the index, however small it is.
const (
	minGarbageBytes   = 64 << 20
	minGarbageObjects = 4096
)

// sessionStart returns the index of the checkpoint that the last session with
// a changing call began from, or -1.
func sessionStart(records []Record) int {
	for i, r := range slices.Backward(records) {
		if r.Cause != ByCall {
			continue
		}
		for j, earlier := range slices.Backward(records[:i]) {
			if earlier.Session == r.Session && earlier.Cause == AtStart {
				return j
			}
		}
		return max(0, i-1)
	}
	return -1
}

// expired lists the checkpoints past retention. No number of calls pushes out
// a named one, or the state that their session began from.
func expired(records []Record, keep int) (ids []int) {
	start := sessionStart(records)
	for i, r := range records[:max(0, len(records)-keep)] {
		renamed := slices.ContainsFunc(records[i+1:], func(later Record) bool { return later.Name == r.Name })
		if i != start && (r.Name == "" || renamed) {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

// tidy rewrites the store without its garbage once it has doubled, so that the
// copying costs no more than the writing did, or when it nears its cap. It
// follows a commit. A failure leaves the store as it was, for the next time.
func (h *History) tidy() {
	size, limit := h.store.Bytes(), h.Policy.MaxBytes
	crowded := h.store.Len()-h.indexed >= max(h.indexed, minGarbageObjects)
	if grown := size - h.compacted; !crowded && grown < max(h.compacted, minGarbageBytes) && (size < limit/4*3 || grown < limit/16) {
		return
	}
	h.compacted, h.indexed = size, h.store.Len()
	records, live, liveBytes, err := h.survivors(limit / 2)
	if err != nil || liveBytes > size-size/32 {
		return
	}
	data, err := json.Marshal(note{Add: records})
	if err != nil {
		return
	}
	err = h.store.Rewrite(live, data)
	// It can also fail after the new store has taken over.
	if err == nil || h.store.Bytes() != size {
		h.records, h.compacted, h.indexed = records, h.store.Bytes(), h.store.Len()
	}
}

// survivors keeps the newest checkpoints that fit in budget, besides those that are never dropped for room.
func (h *History) survivors(budget int64) (records []Record, objects []Hash, size int64, err error) {
	f, live, walked := h.forest(), map[Hash]bool{}, map[Hash]bool{}
	keep := func(hash Hash) {
		if n, ok := h.store.Size(hash); ok && !live[hash] {
			live[hash], size = true, size+n
		}
	}
	visit := func(_ string, e Entry) bool {
		keep(e.Hash)
		if e.Kind != Dir || walked[e.Hash] {
			return false
		}
		walked[e.Hash] = true
		return true
	}
	kept := make([]bool, len(h.records))
	add := func(i int) {
		r := h.records[i]
		kept[i] = true
		keep(r.Cover)
		for _, tree := range []Hash{r.Base, r.Tree, r.Goal} {
			if tree != (Hash{}) && visit("", top(tree)) && err == nil {
				err = f.walk("", top(tree), visit)
			}
		}
	}
	start := sessionStart(h.records)
	for i, r := range h.records {
		if i == start || r.Name != "" || i >= len(h.records)-2 {
			add(i)
		}
	}
	for i := len(h.records) - 1; i >= 0 && size < budget; i-- {
		add(i)
	}
	for i, r := range h.records {
		if kept[i] {
			records = append(records, r)
		}
	}
	return records, slices.Collect(maps.Keys(live)), size, err
}
