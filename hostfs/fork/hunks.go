package fork

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"realm/hostfs/lines"
	"realm/hostfs/patch"
	"realm/spec"
)

const contextLines = 3

// Hunk is one thing to ask the user about.
type Hunk struct {
	Path string
	// Text is in the form of a unified diff, or says what happens to the whole file.
	Text string
	// IDs name it in a Request, for as long as the file stays as it is.
	IDs []string
	// Parts has the smaller hunks that it can be split into, if there are any.
	Parts []Hunk
}

// id names the edit with this index, or one of the two below.
func (c *change) id(part int) string {
	return sum(fmt.Appendf(nil, "%q %v %v %d", c.key(), c.base.Sum, []any{c.theirs.Mode, c.theirs.Sum, c.theirs.Size}, part))[:16]
}

const wholeChange, modeChange = -1, -2

// edits returns none for a change that can only be taken whole.
func (f *Fork) edits(c *change) (old string, edits []udiff.Edit, err error) {
	if !c.base.isFile() || !c.theirs.isFile() {
		return "", nil, nil
	}
	a, b, why, err := f.sides(c)
	if why != "" || err != nil || patch.IsBinary(a.Data) || patch.IsBinary(b.Data) {
		return "", nil, err
	}
	return string(a.Data), lines.Diff(string(a.Data), string(b.Data)), nil
}

// Hunks cuts the fork's changes into what can be accepted one by one.
func (f *Fork) Hunks(ctx context.Context, s Selection) (hunks []Hunk, err error) {
	found, err := f.comparePaired(ctx, s)
	if err != nil {
		return nil, err
	}
	renamed := map[*change]bool{}
	for _, c := range found.changes {
		renamed[c.from] = true
	}
	for _, c := range shown(found.changes) {
		old, edits, err := f.edits(c)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		} else if renamed[c] {
			continue
		} else if len(edits) > 0 {
			hunks = append(hunks, c.hunks(old, edits)...)
			continue
		}
		described := c.describe()
		text := fmt.Sprintf("%s %s\n", described.Kind, described.Word)
		if c.from != nil {
			text = fmt.Sprintf("%s renamed from %q\n", described.Kind, c.from.path)
		}
		if c.base.kind() == c.theirs.kind() && c.base.Mode != c.theirs.Mode {
			text += c.modeText()
		}
		if !c.isFolder && (c.from == nil || !c.from.base.sameContent(c.theirs.version)) {
			a, b, why, err := f.sides(c)
			switch {
			case err != nil:
				return nil, err
			case why != "":
				text += "not shown: " + why + "\n"
			case patch.IsBinary(a.Data) || patch.IsBinary(b.Data):
				text += "not shown: binary\n"
			case !c.base.sameContent(c.theirs.version):
				text += prefixed("-", string(a.Data)) + prefixed("+", string(b.Data))
			}
		}
		hunks = append(hunks, Hunk{Path: c.path, Text: text, IDs: []string{c.id(wholeChange)}})
	}
	return hunks, nil
}

func (c *change) modeText() string {
	return fmt.Sprintf("mode %03o becomes %03o\n", c.base.Mode&0o777, c.theirs.Mode&0o777)
}

// hunks joins the edits whose context would touch, as a patch does.
func (c *change) hunks(old string, edits []udiff.Edit) (hunks []Hunk) {
	if c.base.Mode != c.theirs.Mode {
		hunks = append(hunks, Hunk{Path: c.path, Text: c.modeText(), IDs: []string{c.id(modeChange)}})
	}
	starts := []int{0}
	for line := range strings.Lines(old) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	line := func(offset int) int { n, _ := slices.BinarySearch(starts, offset); return n }
	join := func(first, last int) Hunk {
		from := max(line(edits[first].Start)-contextLines, 0)
		h, at := Hunk{Path: c.path}, starts[from]
		var text strings.Builder
		fmt.Fprintf(&text, "@@ line %d @@\n", from+1)
		for i := first; i <= last; i++ {
			e := edits[i]
			text.WriteString(prefixed(" ", old[at:e.Start]) + prefixed("-", old[e.Start:e.End]) + prefixed("+", e.New))
			h.IDs, at = append(h.IDs, c.id(i)), e.End
		}
		h.Text = text.String() + prefixed(" ", old[at:starts[min(line(at)+contextLines, len(starts)-1)]])
		return h
	}
	for first, last := 0, 0; first < len(edits); first = last + 1 {
		for last = first; last+1 < len(edits) && line(edits[last+1].Start)-line(edits[last].End) <= 2*contextLines; {
			last++
		}
		h := join(first, last)
		for i := first; i <= last && last > first; i++ {
			h.Parts = append(h.Parts, join(i, i))
		}
		hunks = append(hunks, h)
	}
	return hunks
}

func prefixed(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if out.WriteString(prefix + line); !strings.HasSuffix(line, "\n") {
			out.WriteString("\n\\ No newline at end of file\n")
		}
	}
	return out.String()
}

// pick returns the changes as they are with only these hunks.
func (f *Fork) pick(changes []*change, ids []string) (picked []*change, err error) {
	wanted := setOf(ids)
	take := func(id string) bool {
		defer delete(wanted, id)
		return wanted[id]
	}
	for _, c := range shown(changes) {
		if take(c.id(wholeChange)) {
			if picked = append(picked, c); c.from != nil {
				picked = append(picked, c.from)
			}
			continue
		}
		old, edits, err := f.edits(c)
		if err != nil {
			return nil, err
		}
		var taken []udiff.Edit
		for i, e := range edits {
			if take(c.id(i)) {
				taken = append(taken, e)
			}
		}
		text, err := udiff.Apply(old, taken)
		if err != nil {
			return nil, err
		}
		part := *c
		if part.theirs = c.theirs.holding([]byte(text)); !take(c.id(modeChange)) {
			part.theirs.Mode = c.base.Mode
		}
		if len(edits) > 0 && !part.theirs.same(c.base.version) {
			picked = append(picked, &part)
		}
	}
	if len(wanted) > 0 {
		return nil, spec.Errorf(spec.LockConflict, "the fork has changed since its hunks were shown, so nothing was accepted").WithHint("go through them again, or first stop the agent")
	}
	silent, needed := implied(changes), implied(picked)
	for _, c := range changes {
		if c.isFolder && silent[c.path] && needed[c.path] {
			picked = append(picked, c)
		}
	}
	return picked, nil
}
