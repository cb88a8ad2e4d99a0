package fork

import (
	"context"
	"fmt"
	"slices"
)

// This file keeps the halves of a rename together. Alone, the new name would lack
// the user's edits, and the deletion would leave the content under no name.

// isHalf reports whether a change could be half of a rename.
func (c *change) isHalf() bool {
	return !c.isFolder && !c.base.Ignored && !c.theirs.Ignored && c.base.exists() != c.theirs.exists()
}

// pair sets from in each change that is a rename's new name.
func (f *Fork) pair(ctx context.Context, changes []*change) error {
	var deleted, added []file
	halves := map[string]*change{}
	for _, c := range changes {
		if !c.isHalf() {
			continue
		}
		if halves[c.path] = c; c.base.exists() {
			deleted = append(deleted, c.base)
		} else {
			added = append(added, c.theirs)
		}
	}
	renames, err := f.renames(ctx, deleted, added, func(string) bool { return true })
	for from, to := range renames {
		halves[to].from = halves[from]
	}
	return err
}

// comparePaired is compare with renames paired, each whole even if s names only half.
func (f *Fork) comparePaired(ctx context.Context, s Selection) (*comparison, error) {
	found, err := f.compare(ctx, s)
	if err != nil || !slices.ContainsFunc(found.changes, (*change).isHalf) {
		return found, err
	} else if len(s.Paths) == 0 {
		return found, f.pair(ctx, found.changes)
	}
	all, err := f.compare(ctx, Selection{FromStart: s.FromStart})
	if err == nil {
		err = f.pair(ctx, all.changes)
	}
	if err != nil {
		return nil, err
	}
	selected := map[string]*change{}
	for _, c := range found.changes {
		selected[c.key()] = c
	}
	for _, c := range all.changes {
		if c.from != nil && (selected[c.key()] != nil || selected[c.from.key()] != nil) {
			selected[c.key()], selected[c.from.key()] = c, c.from
		}
	}
	found.changes = inKeyOrder(selected)
	return found, nil
}

// keepSources takes out of the plan each deletion whose file has a new name that stays behind.
func (f *Fork) keepSources(ctx context.Context, p *Plan, changes []*change) error {
	staysBehind := func(c *change) bool { return c.isHalf() && c.theirs.exists() && p.edits[c.key()] == nil }
	if !slices.ContainsFunc(changes, staysBehind) {
		return nil
	}
	err := f.pair(ctx, changes)
	for _, c := range changes {
		if c.from != nil && staysBehind(c) && p.edits[c.from.key()].removes() {
			p.LeftOut = append(p.LeftOut, Note{c.from.path, fmt.Sprintf("renamed to %q, which stays in the fork", c.path)})
			delete(p.edits, c.from.key())
		}
	}
	return err
}
