package fork

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs/gitdir"
	"realm/spec"
)

// This file finds the work in a fork's repositories that is neither in a commit
// that an accept brings nor in a file that it compares. A drop must not lose it unasked.

// uncommitted is given the checkouts whose files have been compared.
func (f *Fork) uncommitted(ctx context.Context, compared pathSet) (notes []Note, err error) {
	c := f.checkouts()
	for _, r := range f.repositories {
		if f.open(r).theirs.refs == nil {
			continue
		}
		refs, _ := r.theirs.refs()
		if stash := refs[stashRef].ID; stash != "" && !slices.Contains(r.Tips, stash.String()) {
			if _, ok := gitdir.Stashes(c.folder(r.theirs.Common)); !ok {
				notes = append(notes, Note{filepath.Join(string(r.Top), ".git"), "only the newest stash can be accepted, and there may be more"})
			}
		}
		for _, top := range append(c.worktrees(r.theirs.Common), string(r.Top)) {
			at, ok := c.find(top)
			if !ok || at.Common != r.theirs.Common {
				continue
			}
			index := readIndex(top, c.folder(at.Own))
			notes = append(notes, f.onlyStaged(r, at, index, compared[top])...)
			if !compared[top] {
				edited, err := f.editedIn(ctx, top, index)
				if notes = append(notes, edited...); err != nil {
					return nil, err
				}
			}
		}
	}
	return notes, ctx.Err()
}

// worktrees returns the tops of a repository's linked worktrees that lie in the tree.
func (c *checkouts) worktrees(common string) (tops []string) {
	for _, name := range c.folder(common).List("worktrees") {
		own := common + "/worktrees/" + name
		unsafePath, _ := c.folder(own).line("gitdir")
		if !filepath.IsAbs(unsafePath) {
			unsafePath = filepath.Join(c.inside, own, unsafePath)
		}
		if dir := filepath.Dir(unsafePath); spec.Within(dir, c.inside) {
			top, _ := filepath.Rel(c.inside, dir)
			tops = append(tops, top)
		}
	}
	return tops
}

// indexed is an entry of git's index.
type indexed struct {
	gitdir.Entry
	// name is relative to its checkout, and path to the tree.
	name, path string
}

func readIndex(top string, own gitdir.Folder) (entries []indexed) {
	data, _ := gitdir.Read(own, "index", maxIndexBytes)
	_ = gitdir.Entries(data, own, func(e gitdir.Entry) {
		if name := string(e.Name); e.Stage == 0 && !e.IntentToAdd && filepath.IsLocal(name) {
			entries = append(entries, indexed{e, name, filepath.Join(top, name)})
		}
	})
	return entries
}

// isCheckedOut reports whether the fork's file holds what e stages. The status
// comes first, since git's filters make a file differ from its blob.
func (f *Fork) isCheckedOut(e indexed) bool {
	place, err := f.tree.At(e.path)
	if err != nil {
		return false
	}
	defer place.Close()
	if st := place.Stat; st != nil && st.Mtim.Nano() == e.Mtime && uint32(st.Size) == e.Size {
		return true
	}
	_, data, err := examine(place)
	return err == nil && data != nil && e.ID.IsBlob(data)
}

func (f *Fork) onlyStaged(r *repository, at gitPlace, index []indexed, compared bool) (notes []Note) {
	c := f.checkouts()
	refs, _ := gitdir.Refs(c.folder(at.Own), c.folder(at.Common))
	committed := r.both().Files(cmp.Or(refs["HEAD"].ID, refs[refs["HEAD"].Target].ID))
	for _, e := range index {
		// A submodule's commit is in neither store.
		if f.start[e.path].Blob == e.ID.String() || r.ours.store.Has(e.ID) || !r.theirs.store.Has(e.ID) {
			continue
		}
		if committed(e.name) != e.ID && (!compared || !f.isCheckedOut(e)) {
			notes = append(notes, Note{e.path, "has a version that is only staged; commit or unstage it in the fork"})
		}
	}
	return notes
}

// editedIn looks at a checkout in an ignored folder, by its own ignore rules.
func (f *Fork) editedIn(ctx context.Context, top string, index []indexed) (notes []Note, err error) {
	dir, staged := &entry{path: top}, map[string]indexed{}
	if err := (walker{checkouts: f.checkouts(), keep: func(e *entry) bool { return !e.inGit && !e.ignored }}).walk(ctx, f.tree.Pin(), dir); err != nil {
		return nil, cannotRead(top, err)
	}
	for _, e := range index {
		staged[e.path] = e
	}
	for e := range dir.all {
		if in, tracked := staged[e.path]; !e.is(unix.S_IFREG) && !e.is(unix.S_IFLNK) || tracked && f.isCheckedOut(in) {
			continue
		}
		base, err := f.base(e.path, e.path)
		if err != nil {
			return nil, err
		}
		if theirs, err := f.theirs(e, base.version); err != nil || !theirs.same(base.version) {
			notes = append(notes, Note{e.path, "changed in an ignored checkout; commit it in the fork, or accept it by name"})
		}
	}
	return notes, nil
}
