package fork

import (
	"cmp"
	"context"
	"path/filepath"
)

// mergeAll gives each edit its result.
func (f *Fork) mergeAll(ctx context.Context, p *Plan, changes []*change) error {
	var deleted, added, gone []file
	// contested holds the files that the fork deleted, and the user did not leave alone.
	contested := pathSet{}
	for _, c := range changes {
		switch ours := p.edits[c.key()].ours; {
		case c.isFolder || c.base.Ignored || c.theirs.Ignored:
		case !c.base.exists():
			added = append(added, c.theirs)
		case !c.theirs.exists():
			if deleted = append(deleted, c.base); !c.base.same(ours.version) {
				contested[c.path] = true
			}
		case !ours.exists():
			gone = append(gone, c.base)
		}
	}
	theirRenames, err := f.renames(ctx, deleted, added, func(path string) bool { return contested[path] })
	if err != nil {
		return err
	}
	ourRenames, err := f.ourRenames(ctx, gone)
	if err != nil {
		return err
	}
	for _, c := range changes {
		e := p.edits[c.key()]
		if to := ourRenames[c.path]; !c.isFolder && !e.ours.exists() && c.theirs.exists() && to != "" && p.edits[to] == nil {
			delete(p.edits, e.path)
			p.edits[to], e.path = e, to
			if e.ours, err = f.ours(to, false); err != nil {
				return err
			}
		}
		e.result, e.conflict, err = f.merge(c.base, e.ours, c.theirs)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if c.isFolder && e.conflict != "" {
			// Its entries decide whether a folder stays.
			e.result, e.conflict = c.theirs, ""
		}
	}
	for from, to := range theirRenames {
		if contested[from] {
			if err := f.mergeRenamed(p.edits[from], p.edits[to]); err != nil {
				return err
			}
		}
	}
	return nil
}

// mergeRenamed is for a file that the fork renamed, and the user changed too.
func (f *Fork) mergeRenamed(from, to *edit) (err error) {
	base, theirs := from.accepts[0].base, to.accepts[0].theirs
	switch {
	case from.ours.exists():
		merged, conflict, err := f.merge(base, from.ours, theirs)
		// The new name may be taken, unless by this very merge in an accept that was killed.
		if err != nil || to.ours.exists() && !to.ours.same(merged.version) {
			return err
		}
		from.result, from.conflict = file{}, ""
		to.result, to.conflict, to.source = merged, conflict, from
	case to.ours.exists():
		to.result, to.conflict, err = f.merge(base, to.ours, theirs)
	default:
		to.result, to.conflict = to.ours, "the fork renamed "+filepath.Base(from.path)+" to this, and you deleted or moved that"
	}
	return err
}
