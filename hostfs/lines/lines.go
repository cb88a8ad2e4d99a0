// Package lines compares and merges texts line by line.
package lines

import (
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/sergi/go-diff/diffmatchpatch"
)

// patience bounds the search for the shortest diff of one file. Past it the
// diff is longer, and still right.
const patience = 2 * time.Second

// text is cut into lines. Those that the other text lacks can match nothing, so
// the search sees only the shared ones, each as one rune. That leaves it little
// to do for scattered edits.
type text struct {
	// starts has the offset of each line, and the text's length.
	starts []int
	shared []rune
	// numbers has the line number of each shared line.
	numbers []int
}

func cut(whole string, runes map[string]rune) (t text) {
	t.starts = []int{0}
	for line := range strings.Lines(whole) {
		if r := runes[line]; r != 0 {
			t.shared, t.numbers = append(t.shared, r), append(t.numbers, len(t.starts)-1)
		}
		t.starts = append(t.starts, t.starts[len(t.starts)-1]+len(line))
	}
	return t
}

// sharedLines gives a rune to each line that both texts have, while runes last.
func sharedLines(a, b string) (runes map[string]rune, enough bool) {
	runes = map[string]rune{}
	for line := range strings.Lines(a) {
		runes[line] = 0
	}
	next := rune(1)
	for line := range strings.Lines(b) {
		if r, shared := runes[line]; shared && r == 0 {
			for !utf8.ValidRune(next) || next == utf8.RuneError {
				if next++; next > unicode.MaxRune {
					return nil, false
				}
			}
			runes[line], next = next, next+1
		}
	}
	return runes, true
}

// Diff returns the fewest replacements of whole lines that turn before into after.
func Diff(before, after string) (edits []udiff.Edit) {
	if before == after {
		return nil
	} else if before == "" || after == "" {
		return []udiff.Edit{{End: len(before), New: after}}
	}
	runes, enough := sharedLines(before, after)
	if !enough {
		return udiff.Lines(before, after)
	}
	a, b := cut(before, runes), cut(after, runes)
	// Lines i and j are the first that no match or edit has taken.
	i, j := 0, 0
	match := func(x, y int) {
		if x > i || y > j {
			edits = append(edits, udiff.Edit{Start: a.starts[i], End: a.starts[x], New: after[b.starts[j]:b.starts[y]]})
		}
		i, j = x+1, y+1
	}
	for _, run := range search(a.shared, b.shared) {
		n := utf8.RuneCountInString(run.Text)
		for k := 0; k < n && run.Type == diffmatchpatch.DiffEqual; k++ {
			match(a.numbers[k], b.numbers[k])
		}
		if run.Type != diffmatchpatch.DiffInsert {
			a.numbers = a.numbers[n:]
		}
		if run.Type != diffmatchpatch.DiffDelete {
			b.numbers = b.numbers[n:]
		}
	}
	match(len(a.starts)-1, len(b.starts)-1)
	return edits
}

// search is Myers's algorithm. The library's own timeout would also turn on a
// shortcut that gives longer diffs, so the deadline goes in through DiffBisect,
// which wants two runes on each side.
func search(a, b []rune) []diffmatchpatch.Diff {
	library := &diffmatchpatch.DiffMatchPatch{}
	if min(len(a), len(b)) < 2 || slices.Equal(a, b) {
		return library.DiffMainRunes(a, b, false)
	}
	return library.DiffBisect(string(a), string(b), time.Now().Add(patience))
}

// Merge makes both the changes that led from base to ours and those that led
// to theirs. It fails if they touch the same lines in different ways.
func Merge(base, ours, theirs string) (string, bool) {
	x, y := Diff(base, ours), Diff(base, theirs)
	for i, j := 0, 0; i < len(x) && j < len(y); {
		if clash(x[i], y[j]) || clash(y[j], x[i]) {
			return "", false
		}
		if x[i].End < y[j].End || x[i].End == y[j].End && x[i].Start < y[j].Start {
			i++
		} else {
			j++
		}
	}
	edits, ok := udiff.Merge(x, y)
	merged, err := udiff.Apply(base, edits)
	return merged, ok && err == nil
}

// clash is stricter than udiff.Merge, which lets deletions overlap and picks an
// order for two insertions at one place.
func clash(a, b udiff.Edit) bool {
	unended := a.New != "" && !strings.HasSuffix(a.New, "\n")
	return a != b && (a.Start < b.End && b.Start < a.End || a.Start == b.Start && a.End == b.End || unended && a.End <= b.Start)
}
