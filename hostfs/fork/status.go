package fork

import (
	"context"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Status is how a fork stands to its workspace.
type Status struct {
	// Bytes is the space that it takes, without the files that it shares by hard
	// links. A reflink counts in full.
	Bytes int64
	// Pending and Commits are the work that the workspace lacks.
	Pending []Change
	Commits int
	// Conflicts and LeftOut are as in the Plan of accepting it all.
	Conflicts, LeftOut []Note
}

// Status changes neither the fork nor the workspace.
func (f *Fork) Status(ctx context.Context) (*Status, error) {
	p, err := f.Plan(ctx, Request{})
	if err != nil {
		return nil, err
	}
	if err := f.planBranches(ctx, p, false); err != nil {
		p.LeftOut = append(p.LeftOut, Note{".git", reason(err)})
	}
	s := &Status{Pending: slices.Concat(p.Changes, describe(p.conflicting)), Conflicts: p.Conflicts, LeftOut: p.LeftOut}
	for _, b := range p.Branches {
		// An undo takes a branch away, and leaves its commits where git will prune them.
		s.Commits += max(b.Commits, 1)
	}
	s.Bytes, err = f.size(ctx)
	return s, err
}

func (f *Fork) size(ctx context.Context) (bytes int64, err error) {
	top := &entry{path: "."}
	err = walker{keep: func(e *entry) bool { return e.is(unix.S_IFDIR) || e.stat.Nlink == 1 }}.walk(ctx, f.tree.Pin(), top)
	for e := range top.all {
		bytes += e.stat.Blocks * 512
	}
	for _, name := range []string{startFile, contentFile, ledgerFile} {
		var st unix.Stat_t
		if unix.Stat(filepath.Join(f.dir, name), &st) == nil {
			bytes += st.Blocks * 512
		}
	}
	return bytes, err
}
