package lines

import (
	"slices"
	"strings"
)

// MergeAsGit gives the text that git merge would. Unlike Merge, it takes changes
// to neighbouring lines for a conflict. Each conflict is set between markers
// that bear the two labels.
func MergeAsGit(base, ours, theirs, ourLabel, theirLabel string) (merged string, clean bool) {
	ids := map[string]int{}
	old := newSide(base, ids)
	sides := [2]*side{newSide(ours, ids), newSide(theirs, ids)}
	hunks := [2][]hunk{align(old, sides[0]), align(old, sides[1])}
	var out strings.Builder
	// shift is how far each side's lines have moved by the hunks so far.
	var shift [2]int
	done, clean := 0, true
	for len(hunks[0])+len(hunks[1]) > 0 {
		start := len(old.lines)
		for _, rest := range hunks {
			if len(rest) > 0 {
				start = min(start, rest[0].old.start)
			}
		}
		// The region grows while either side has a hunk that touches it.
		end, before, changed := start, shift, [2]bool{}
		for grew := true; grew; {
			grew = false
			for i, rest := range hunks {
				if len(rest) > 0 && rest[0].old.start <= end {
					end, shift[i] = max(end, rest[0].old.end), rest[0].new.end-rest[0].old.end
					hunks[i], changed[i], grew = rest[1:], true, true
				}
			}
		}
		out.WriteString(old.text(span{done, start}))
		done = end
		mine, other := sides[0].lines[start+before[0]:end+shift[0]], sides[1].lines[start+before[1]:end+shift[1]]
		switch {
		case !changed[0]:
			out.WriteString(strings.Join(other, ""))
		case !changed[1] || slices.Equal(mine, other):
			out.WriteString(strings.Join(mine, ""))
		default:
			writeConflict(&out, mine, other, ourLabel, theirLabel)
			clean = false
		}
	}
	out.WriteString(old.text(span{done, len(old.lines)}))
	return out.String(), clean
}

// writeConflict leaves the lines that both sides begin or end with outside the markers.
func writeConflict(out *strings.Builder, ours, theirs []string, ourLabel, theirLabel string) {
	newline := "\n"
	if strings.HasSuffix(slices.Concat(ours, theirs)[0], "\r\n") {
		newline = "\r\n"
	}
	for ; min(len(ours), len(theirs)) > 0 && ours[0] == theirs[0]; ours, theirs = ours[1:], theirs[1:] {
		out.WriteString(ours[0])
	}
	tail := 0
	for tail < min(len(ours), len(theirs)) && ours[len(ours)-1-tail] == theirs[len(theirs)-1-tail] {
		tail++
	}
	ended := func(lines []string) string {
		text := strings.Join(lines[:len(lines)-tail], "")
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += newline
		}
		return text
	}
	out.WriteString("<<<<<<< " + ourLabel + newline + ended(ours) + "=======" + newline + ended(theirs) + ">>>>>>> " + theirLabel + newline)
	out.WriteString(strings.Join(ours[len(ours)-tail:], ""))
}
