package lines

import "strings"

// This file aligns two texts as git does for a merge. Where lines repeat, a text
// has many diffs of the same length, and which one is chosen decides whether a
// merge is clean and what it gives.

const (
	// maxOccurrences is how often a line may occur and still anchor a match.
	maxOccurrences = 64
	// maxComparisons bounds the quadratic worst case. Diff aligns what is left.
	maxComparisons = 50_000_000
)

// side is one text, with a number for each distinct line.
type side struct {
	lines   []string
	ids     []int
	changed []bool
}

func newSide(text string, ids map[string]int) *side {
	s := &side{}
	for line := range strings.Lines(text) {
		if ids[line] == 0 {
			ids[line] = len(ids) + 1
		}
		s.lines, s.ids = append(s.lines, line), append(s.ids, ids[line])
	}
	s.changed = make([]bool, len(s.lines))
	return s
}

// span is the lines from start up to end.
type span struct{ start, end int }

func (s span) size() int { return s.end - s.start }

func (s *side) text(r span) string { return strings.Join(s.lines[r.start:r.end], "") }

func (s *side) mark(r span) {
	for i := r.start; i < r.end; i++ {
		s.changed[i] = true
	}
}

// hunk replaces old lines by new ones.
type hunk struct{ old, new span }

type aligner struct {
	a, b        *side
	comparisons int
}

// align returns the hunks that lead from a to b.
func align(a, b *side) (hunks []hunk) {
	clear(a.changed)
	(&aligner{a: a, b: b}).split(span{0, len(a.ids)}, span{0, len(b.ids)})
	a.compact(b)
	b.compact(a)
	for x, y := a.runAt(0), b.runAt(0); ; x, y = a.runAt(x.end+1), b.runAt(y.end+1) {
		if x.size()+y.size() > 0 {
			hunks = append(hunks, hunk{x, y})
		}
		if x.end == len(a.ids) {
			return hunks
		}
	}
}

// split is the histogram diff: it matches the run of equal lines that holds the
// rarest one, and then what lies before and after that.
func (l *aligner) split(x, y span) {
	for x.size() > 0 && y.size() > 0 {
		match, rarity, shared := l.anchor(x, y)
		if !shared {
			break
		} else if rarity > maxOccurrences {
			l.shortest(x, y)
			return
		}
		l.split(span{x.start, match.old.start}, span{y.start, match.new.start})
		x.start, y.start = match.old.end, match.new.end
	}
	l.a.mark(x)
	l.b.mark(y)
}

func (l *aligner) anchor(x, y span) (best hunk, rarity int, shared bool) {
	a, b := l.a.ids, l.b.ids
	rarity = maxOccurrences + 1
	if l.comparisons += 16 * (x.size() + y.size()); l.comparisons > maxComparisons {
		return best, rarity, true
	}
	places := map[int][]int{}
	for i := x.start; i < x.end; i++ {
		places[a[i]] = append(places[a[i]], i)
	}
	for j, next := y.start, 0; j < y.end; j = next {
		next = j + 1
		found := places[b[j]]
		if shared = shared || len(found) > 0; len(found) > rarity {
			continue
		}
		passed := 0
		for _, i := range found {
			if i < passed {
				continue
			}
			m, count := hunk{span{i, i + 1}, span{j, j + 1}}, len(found)
			for ; m.old.start > x.start && m.new.start > y.start && a[m.old.start-1] == b[m.new.start-1]; m.old.start, m.new.start = m.old.start-1, m.new.start-1 {
				count = min(count, len(places[a[m.old.start-1]]))
			}
			for ; m.old.end < x.end && m.new.end < y.end && a[m.old.end] == b[m.new.end]; m.old.end, m.new.end = m.old.end+1, m.new.end+1 {
				count = min(count, len(places[a[m.old.end]]))
			}
			if m.old.size() > max(best.old.size(), 1) || count < rarity {
				best, rarity = m, count
			}
			next, passed = max(next, m.new.end), m.old.end
		}
	}
	return best, rarity, shared
}

// shortest marks what Diff replaces.
func (l *aligner) shortest(x, y span) {
	old := l.a.text(x)
	count := func(text string) int { return strings.Count(strings.TrimSuffix(text, "\n"), "\n") + min(len(text), 1) }
	i, j, offset := x.start, y.start, 0
	for _, e := range Diff(old, l.b.text(y)) {
		same := count(old[offset:e.Start])
		gone, added := span{i + same, i + same + count(old[e.Start:e.End])}, span{j + same, j + same + count(e.New)}
		l.a.mark(gone)
		l.b.mark(added)
		i, j, offset = gone.end, added.end, e.End
	}
}

// runAt returns the changed lines from start on, and runTo those up to end. A run
// may be empty. Both texts have as many runs, with one matched line between each.
func (s *side) runAt(start int) span {
	r := span{start, start}
	for r.end < len(s.changed) && s.changed[r.end] {
		r.end++
	}
	return r
}

func (s *side) runTo(end int) span {
	r := span{end, end}
	for r.start > 0 && s.changed[r.start-1] {
		r.start--
	}
	return r
}

// compact slides each run of changed lines as far as equal lines allow, to join
// the runs that it meets. It leaves it opposite a change in other, or else lowest.
func (s *side) compact(other *side) {
	r, o := s.runAt(0), other.runAt(0)
	up := func() bool {
		if r.start == 0 || s.ids[r.start-1] != s.ids[r.end-1] {
			return false
		}
		s.changed[r.start-1], s.changed[r.end-1] = true, false
		r, o = span{s.runTo(r.start).start, r.end - 1}, other.runTo(o.start-1)
		return true
	}
	down := func() bool {
		if r.end == len(s.ids) || s.ids[r.start] != s.ids[r.end] {
			return false
		}
		s.changed[r.start], s.changed[r.end] = false, true
		r, o = span{r.start + 1, s.runAt(r.end).end}, other.runAt(o.end+1)
		return true
	}
	for {
		opposed := false
		for size := 0; size != r.size(); {
			for size = r.size(); up(); {
			}
			for opposed = o.size() > 0; down(); {
				opposed = opposed || o.size() > 0
			}
		}
		for opposed && o.size() == 0 && up() {
		}
		if r.end == len(s.ids) {
			return
		}
		r, o = s.runAt(r.end+1), other.runAt(o.end+1)
	}
}
