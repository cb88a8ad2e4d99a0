package lines

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
)

func count(text string) int { return len(slices.Collect(strings.Lines(text))) }

// fewest is the textbook table of longest common subsequences.
func fewest(before, after string) int {
	a, b := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	row := make([]int, len(b)+1)
	for i := range a {
		above := slices.Clone(row)
		for j := range b {
			if row[j+1] = max(row[j], above[j+1]); a[i] == b[j] {
				row[j+1] = above[j] + 1
			}
		}
	}
	return len(a) + len(b) - 2*row[len(b)]
}

func TestDiffIsRightAndShortest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(lines, kinds int) string {
		var b strings.Builder
		for range random.IntN(lines) {
			fmt.Fprintln(&b, random.IntN(kinds))
		}
		return b.String() + []string{"", "", "0"}[random.IntN(3)]
	}
	for i := range 3000 {
		lines, kinds := []int{4, 30, 300}[i%3], 1+random.IntN(40)
		before, after := text(lines, kinds), text(lines, kinds)
		edits, size := Diff(before, after), 0
		for _, e := range edits {
			size += count(before[e.Start:e.End]) + count(e.New)
		}
		if got, err := udiff.Apply(before, edits); err != nil || got != after || size != fewest(before, after) {
			t.Fatalf("%q to %q: %v, of %d lines where %d would do", before, after, edits, size, fewest(before, after))
		}
	}
}

func TestMerge(t *testing.T) {
	const conflict = "conflict"
	for _, c := range [][4]string{
		{"a b c ", "A b c ", "a b C ", "A b C "},
		{"a b ", "A b ", "a B ", "A B "},
		{"a b ", "A b ", "A b ", "A b "},
		{"a b ", "a ", "a b c ", "a c "},
		{"a b ", "x a b ", "b ", "x b "},
		{"a b c ", "a B c ", "a b2 c ", conflict},
		{"a b c ", "a c ", "a B c ", conflict},
		{"a b c d ", "a d ", "a b x c d ", conflict},
		{"a b c d ", "a d ", "a b ", conflict},
		{"a ", "a b ", "a c ", conflict},
		{"a b ", "a B", "a b c ", conflict},
	} {
		for i := range c {
			c[i] = strings.ReplaceAll(c[i], " ", "\n")
		}
		for _, sides := range [][2]string{{c[1], c[2]}, {c[2], c[1]}} {
			got, ok := Merge(c[0], sides[0], sides[1])
			if ok != (c[3] != conflict) || ok && got != c[3] {
				t.Errorf("%q with %q: got %q, %v", c[0], sides, got, ok)
			}
		}
	}
}
