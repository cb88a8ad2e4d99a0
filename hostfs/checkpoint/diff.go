package checkpoint

import (
	"context"
	"fmt"
	"io"

	"realm/hostfs"
	"realm/spec"
)

// DiffRequest asks how two states differ.
type DiffRequest struct {
	// From defaults to the start of the last session that changed something,
	// and To to the workspace as it is.
	From, To string
	Paths    []string
	// Judge keeps out what has become a credential since it was stored.
	Judge hostfs.Judge
	// Patch gets one Write for each file.
	Patch    io.Writer
	Progress Progress
}

// FileDiff is a change, with its size in lines.
type FileDiff struct {
	Change
	Insertions, Deletions int
	Binary                bool
}

// Diff is how two states differ outside git folders.
type Diff struct {
	// To is 0 for the workspace as it is.
	From, To int
	Counts
	Files   []FileDiff
	LeftOut []Note
}

// Diff compares two states, and writes a patch that git apply accepts.
func (h *History) Diff(ctx context.Context, r DiffRequest) (*Diff, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.records) == 0 {
		return nil, errNoCheckpoints()
	}
	if r.To == "" {
		if _, err := h.catchUp(ctx, true, r.Progress); err != nil {
			return nil, err
		}
	}
	from, err := max(0, sessionStart(h.records)), error(nil)
	if r.From != "" {
		if from, err = h.find(r.From); err != nil {
			return nil, err
		}
	}
	d, tree := &Diff{From: h.records[from].ID}, h.base
	if r.To != "" {
		to, err := h.find(r.To)
		if err != nil {
			return nil, err
		}
		d.To, tree = h.records[to].ID, h.records[to].Tree
	}
	changes, err := h.forest().compare(h.records[from].Tree, tree)
	if err == nil {
		err = h.describe(ctx, d, changes, r)
	}
	if err != nil && ctx.Err() == nil {
		return nil, spec.Classify(err, spec.CheckpointFailed)
	}
	return d, err
}

func (h *History) describe(ctx context.Context, d *Diff, changes []Change, r DiffRequest) error {
	gitDirs := map[string]bool{}
	for _, c := range changes {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !selected(c.Path, r.Paths):
		case InGitFolder(c.Path):
			if dir, _ := inGit(c.Path); !gitDirs[dir] {
				gitDirs[dir], d.LeftOut = true, append(d.LeftOut, Note{dir, "a git folder, which a patch cannot hold"})
			}
		case c.New.Kind.leftOut() && c.New.Kind != Special || c.New.Kind == Special && c.Old.Kind == Absent:
			d.LeftOut = append(d.LeftOut, Note{c.Path, c.New.Kind.String()})
		case c.Old.Kind.leftOut():
			d.LeftOut = append(d.LeftOut, Note{c.Path, c.Old.Kind.String()})
		case h.secret(c, r.Judge):
			d.LeftOut = append(d.LeftOut, Note{c.Path, Credential.String()})
		case max(h.size(c.Old), h.size(c.New)) > maxReadBytes:
			d.LeftOut = append(d.LeftOut, Note{c.Path, fmt.Sprintf("over %d MiB, too large for a patch", maxReadBytes>>20)})
		default:
			file, err := h.writePatch(r.Patch, c)
			if err != nil {
				return err
			}
			d.Files = append(d.Files, file)
			d.add(c)
		}
	}
	return nil
}

func (h *History) size(e Entry) int64 {
	size, _ := h.store.Size(e.Hash)
	return size
}

func (h *History) secret(c Change, judge hostfs.Judge) bool {
	for _, e := range []Entry{c.Old, c.New} {
		if judge != nil && e.Kind.Covered() && judge.MayRead(h.object(c.Path, e)) != nil {
			return true
		}
	}
	return false
}
