package fork

import (
	"cmp"
	"context"
	"io"
	"slices"

	"realm/hostfs"
	"realm/hostfs/patch"
)

// Change describes what differs at one path.
type Change struct {
	// Word is added, changed or deleted, and Kind file, dir or symlink.
	Path, Word, Kind string
	patch.Stat
}

func (c *change) describe() Change {
	d := Change{Path: c.path, Word: "changed", Kind: "file"}
	if !c.base.exists() {
		d.Word = "added"
	} else if !c.theirs.exists() {
		d.Word = "deleted"
	}
	if v := cmp.Or(c.theirs.version, c.base.version); v.isLink() {
		d.Kind = "symlink"
	} else if c.isFolder {
		d.Kind = "dir"
	}
	return d
}

// shown leaves out the folders that their entries imply.
func shown(changes []*change) []*change {
	silent := implied(changes)
	return slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return c.isFolder && silent[c.path] })
}

func describe(changes []*change) (described []Change) {
	for _, c := range shown(changes) {
		described = append(described, c.describe())
	}
	return described
}

// sides returns a change's content, or why it is not to be shown.
func (f *Fork) sides(c *change) (a, b patch.Side, why string, err error) {
	var sides [2]patch.Side
	for i, x := range []file{c.base, c.theirs} {
		data, ok, err := f.read(x)
		switch {
		case err != nil:
			return a, b, "", err
		case x.Size > maxTextBytes:
			return a, b, "too large to show", nil
		case !ok:
			return a, b, "no copy of its start is kept", nil
		case f.origin.Rules.MayRead(hostfs.Object{Path: c.path, Head: func() []byte { return data }}) != nil:
			return a, b, "a credential", nil
		}
		sides[i] = patch.Side{Mode: patch.Mode(x.Mode), Data: data}
	}
	return sides[0], sides[1], "", nil
}

// Diff writes the fork's changes as a patch that git apply accepts, and lists
// what that does not show. With w nil it only counts.
func (f *Fork) Diff(ctx context.Context, s Selection, w io.Writer) (changes []Change, leftOut []Note, err error) {
	found, err := f.compare(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	leftOut = found.stuck
	for _, c := range shown(found.changes) {
		described := c.describe()
		if !c.isFolder {
			a, b, why, err := f.sides(c)
			if why != "" {
				leftOut = append(leftOut, Note{c.path, why})
			} else if err == nil {
				described.Stat, err = patch.Write(w, c.path, a, b)
			}
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, nil, err
			}
		}
		changes = append(changes, described)
	}
	return changes, leftOut, nil
}
