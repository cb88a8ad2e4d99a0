package fork

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/spec"
)

// maxSynced is how many files are flushed one by one. Past it, their file system is.
const maxSynced = 64

// Empty reports whether the plan leaves the workspace as it is.
func (p *Plan) Empty() bool { return len(p.Changes)+len(p.Branches) == 0 }

// Refusal is nil if the plan may be applied.
func (p *Plan) Refusal() error {
	if len(p.Conflicts) == 0 || p.markers {
		return nil
	}
	more := ""
	if n := len(p.Conflicts) - 1; n > 0 {
		more = fmt.Sprintf(" and %d more", n)
	}
	err := spec.Errorf(spec.MergeConflict, "nothing was accepted, because of the conflict in %q%s", p.Conflicts[0].Path, more)
	if !slices.ContainsFunc(p.Conflicts, func(n Note) bool { return n.Reason != conflictInTheWay }) {
		return err.WithHint("move what you have there out of the way, or accept other paths")
	}
	return err
}

// Apply makes the changes of the fork's latest plan. Each path changes atomically. If it
// fails or is killed, the next accept brings the rest; after a failure, the plan's
// Changes and Branches are those that were made. observer, unless nil, hears of
// each change, and alone runs the edits while no command makes any.
func (f *Fork) Apply(ctx context.Context, p *Plan, observer hostfs.Observer, alone func(func() error) error) error {
	if err := p.Refusal(); err != nil {
		return err
	}
	moved := 0
	defer func() {
		p.Changes, p.Branches = describeEdits(p.sorted(), func(e *edit) bool { return e.made }), p.Branches[:moved]
	}()
	receipts, err := f.promise(p)
	if err != nil {
		return err
	}
	a := applier{f, observer}
	for _, b := range p.Branches {
		if err := a.storeObjects(ctx, b); err != nil {
			return err
		}
	}
	edits := slices.DeleteFunc(p.sorted(), func(e *edit) bool { return !e.changes() })
	if err := alone(func() error { return a.edit(ctx, p, edits) }); err != nil {
		return err
	}
	for _, b := range p.Branches {
		if err := a.moveBranch(b); err != nil {
			return err
		}
		moved++
	}
	// Once the receipts are sure the fork may be dropped, so the workspace must be on disk.
	if err := a.sync(edits, len(p.Branches) > 0); err != nil {
		return err
	}
	for _, r := range receipts {
		r.Sure = true
	}
	return unwritable(f.ledger.save())
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return spec.Errorf(spec.StateUnusable, "cannot record the accept: %w", err)
}

// promise keeps what the fork holds now, which its commands may go on changing,
// and writes the receipts.
func (f *Fork) promise(p *Plan) (receipts []*receipt, err error) {
	for _, e := range p.sorted() {
		for _, c := range e.accepts {
			kept := c.theirs.version
			if !c.isFolder && kept.exists() && !kept.Ignored && kept.Size <= maxTextBytes {
				data, _, err := f.read(c.theirs)
				if err = cmp.Or(err, unwritable(f.content.put(&kept, data))); err != nil {
					return nil, err
				}
				if e.result.in == f.tree && e.result.sameContent(kept) {
					e.result.in, e.result.Offset, e.result.Packed = nil, kept.Offset, kept.Packed
				}
			}
			result := version{Mode: e.result.Mode, Size: e.result.Size, Mtime: e.result.Mtime, Sum: e.result.Sum}
			r := &receipt{Key: []byte(c.key()), Theirs: kept, Result: result, At: []byte(e.path)}
			if c.base.Sum == "" && c.base.sameContent(e.ours.version) {
				r.StartSum = e.ours.Sum
			}
			if receipts = append(receipts, r); e.source != nil {
				r.From = []byte(e.source.path)
			}
		}
	}
	for _, b := range p.Branches {
		receipts = append(receipts, b.receipt())
	}
	f.ledger.add(receipts...)
	if err = f.content.file.Sync(); err == nil {
		err = f.ledger.save()
	}
	return receipts, unwritable(err)
}

type applier struct {
	*Fork
	observer hostfs.Observer
}

// edit writes before it deletes, so that a kill leaves a renamed file under two
// names and not under none. Only what a deletion makes room for comes after.
func (a applier) edit(ctx context.Context, p *Plan, edits []*edit) error {
	var first, deletions, last, folders []*edit
	for _, e := range edits {
		waits := !e.isFolder && p.edits[e.path+"/"].removes()
		for path := range upwards(e.path) {
			waits = waits || (e.isFolder || path != e.path) && p.edits[path].removes()
		}
		switch {
		case !e.result.exists():
			deletions = append(deletions, e)
		case waits:
			last = append(last, e)
		default:
			first = append(first, e)
		}
		if e.isFolder && e.result.exists() {
			folders = append(folders, e)
		}
	}
	slices.Reverse(deletions)
	for _, e := range slices.Concat(first, deletions, last) {
		if err := ctx.Err(); err != nil {
			return err
		} else if err := a.at(e.path, func(place *hostfs.Place) error { return a.change(place, e) }); err != nil {
			return err
		}
		e.made = true
	}
	// A folder gets its mode last, since that may forbid writing in it.
	for _, e := range slices.Backward(folders) {
		if err := a.at(e.path, func(place *hostfs.Place) error { return place.Chmod(fs.FileMode(e.result.Mode)) }); err != nil {
			return err
		}
	}
	return nil
}

func (a applier) at(path string, do func(*hostfs.Place) error) error {
	place, err := a.origin.Workspace.At(path)
	if err != nil {
		return err
	}
	defer place.Close()
	place.Observe(a.observer)
	return do(place)
}

func (a applier) change(place *hostfs.Place, e *edit) error {
	// The user may have saved the file since the plan, and earlier edits may have brought a rule into force.
	approve := func(now *hostfs.Place) error {
		var v version
		if now.Stat != nil {
			v = versionOf(now.Stat)
		}
		if v.Mode != e.ours.Mode && !v.isFolder() || v.isFile() && (v.Size != e.ours.Size || v.Mtime != e.ours.Mtime) {
			return spec.Errorf(spec.LockConflict, "%q changed in the workspace during the accept", e.path).WithHint("accept again, to bring the rest")
		}
		a.origin.Rules.CatchUp()
		return a.judge(e)
	}
	if e.result.isFile() {
		return place.Restore(func(to *os.File) error { return a.fill(to, e.result) }, a.attributes(place, e.result.Mode), approve)
	}
	if err := approve(place); err != nil {
		return err
	}
	switch {
	case e.result.isFolder():
		return place.Mkdir()
	case e.result.isLink():
		target, _, err := a.read(e.result)
		if err != nil {
			return err
		}
		return place.Symlink(string(target))
	}
	if err := place.Unlink(); !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	return nil
}

// attributes keeps a file's owner, and gives a new one to the workspace's.
func (a applier) attributes(place *hostfs.Place, mode uint32) hostfs.Attributes {
	owner := a.origin.Workspace.Stat()
	if place.Stat != nil {
		owner = *place.Stat
	}
	return hostfs.Attributes{Mode: mode & 0o777, UID: owner.Uid, GID: owner.Gid}
}

func (a applier) fill(to *os.File, x file) error {
	data, ok, err := a.read(x)
	if ok || err != nil {
		if err == nil {
			_, err = to.Write(data)
		}
		return err
	} else if x.in == nil {
		return unwritable(errors.New("the copy of " + x.path + " cannot be read back"))
	}
	from, err := gitFolder{x.in.Pin(), "."}.Open(x.path)
	if err != nil {
		return err
	}
	defer from.Close()
	var before, after unix.Stat_t
	if err := unix.Fstat(int(from.Fd()), &before); err != nil {
		return err
	}
	if err := errors.Join(copyContent(int(to.Fd()), int(from.Fd()), before.Size), unix.Fstat(int(from.Fd()), &after)); err != nil {
		return err
	} else if !versionOf(&after).sameContent(x.version) {
		return errMoved(x.path)
	}
	// A file that is too large to hash is known by its time.
	return setTimes(int(to.Fd()), after.Atim, after.Mtim)
}

func (a applier) sync(edits []*edit, all bool) error {
	if all || len(edits) > maxSynced {
		return syncAll(a.origin.Workspace)
	}
	for _, e := range edits {
		if err := a.at(e.path, (*hostfs.Place).Sync); err != nil && spec.CodeOf(err) != spec.PathEscape {
			return err
		}
	}
	return nil
}

func syncAll(w *hostfs.Workspace) error {
	root, err := w.OpenRoot()
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unix.Syncfs(int(root.Fd())); err != nil {
		return spec.Errorf(spec.IOFailed, "cannot flush %s: %w", w.Root(), err)
	}
	return nil
}
