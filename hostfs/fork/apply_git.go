package fork

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"realm/hostfs"
	"realm/hostfs/gitdir"
	"realm/internal/hint"
	"realm/spec"
	changes "realm/spec/change"
)

// This file writes the objects and branches of an accept into the user's repositories.

const reftableList = "reftable/tables.list"

// putter replaces a file in a git folder by one that fill writes.
type putter func(name string, mode uint32, fill func(*os.File) error) error

// inRepository calls do with a way to put files in the user's common git folder.
func (a applier) inRepository(r *repository, do func(putter) error) error {
	w, dir, observer := a.origin.Workspace, r.ours.Common, a.observer
	outside := filepath.IsAbs(dir)
	if outside {
		var err error
		if w, err = hostfs.Bind(dir); err != nil {
			return err
		}
		defer w.Close()
		if dir = "."; observer != nil {
			// The history knows what lies outside the workspace by its absolute path.
			observer = func(op changes.Op, path, _ string) func(bool) {
				return a.observer(op, filepath.Join(w.Root(), path), "")
			}
		}
	}
	err := do(func(name string, mode uint32, fill func(*os.File) error) error {
		place, err := w.At(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer place.Close()
		place.Observe(observer)
		return place.Restore(fill, a.attributes(place, mode), func(*hostfs.Place) error { return nil })
	})
	if err != nil || !outside {
		return err
	}
	return syncAll(w)
}

func (a applier) storeObjects(ctx context.Context, b *Branch) error {
	if err := a.origin.Rules.Bring(b.Checkout, b.objects); err != nil {
		return unwritable(err)
	}
	return a.inRepository(b.repository, func(put putter) error {
		for _, id := range b.objects {
			write := func(to *os.File) error { return b.repository.theirs.store.WriteLoose(to, id) }
			if err := cmp.Or(ctx.Err(), put(gitdir.LooseName(id), 0o444, write)); err != nil {
				return spec.Classify(err, spec.IOFailed)
			}
		}
		return nil
	})
}

func (a applier) moveBranch(b *Branch) error {
	ref, dir := "refs/heads/"+b.Name, a.origin.checkouts().folder(b.repository.ours.Common)
	text := func(text string) func(*os.File) error {
		return func(to *os.File) error {
			_, err := to.WriteString(text)
			return err
		}
	}
	return a.inRepository(b.repository, func(put putter) error {
		if _, reftable := dir.line(reftableList); !reftable {
			return put(ref, 0o644, text(b.Commit+"\n"))
		}
		name, table, list, err := gitdir.NextReftable(dir, map[string]gitdir.Ref{ref: {ID: gitdir.ParseID(b.Commit)}})
		if err != nil {
			return spec.Errorf(spec.IOFailed, "cannot make the branch %s: %w", b.Name, err).WithHint("make it with `git branch %s %s`", hint.Word(b.Name), b.Commit)
		}
		if err := put("reftable/"+name, 0o644, text(string(table))); err != nil {
			return err
		}
		return put(reftableList, 0o644, text(list))
	})
}
