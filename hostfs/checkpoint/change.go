package checkpoint

import (
	"cmp"
	"maps"
	"slices"

	"realm/hostfs/checkpoint/internal/journal"
)

// Change is what differs at a path, as it is reported.
type Change struct {
	Path     string
	Old, New Kind
}

// Word returns added, changed or deleted.
func (c Change) Word() string {
	switch Absent {
	case c.Old:
		return "added"
	case c.New:
		return "deleted"
	}
	return "changed"
}

// Counts counts files, links and folders.
type Counts struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Deleted int `json:"deleted"`
}

func (n *Counts) add(from, to Kind) {
	switch Absent {
	case from:
		n.Added++
	case to:
		n.Deleted++
	default:
		n.Changed++
	}
}

// Note says why a path was left out or left alone.
type Note struct{ Path, Reason string }

// changesOf returns what a record changed, oldest first, however it is kept.
func (h *History) changesOf(r *Record) ([]journal.Change, error) {
	switch {
	case r.step != nil:
		return r.step.Changes(), nil
	case r.Changes != Hash{}:
		data, err := h.store.Read(r.Changes)
		if err != nil {
			return nil, err
		}
		return journal.Decode(data)
	case r.Base == r.Tree:
		return nil, nil
	}
	return h.forest().changes(r.Base, r.Tree, r.At.UnixNano())
}

func (h *History) changesOfAll(records []Record) (all []journal.Change, err error) {
	for i := range records {
		changes, err := h.changesOf(&records[i])
		if err != nil {
			return nil, err
		}
		all = append(all, changes...)
	}
	journal.Sort(all)
	return all, nil
}

// byPath sorts changes by path, with a move as a removal and a creation. Each
// path's changes stay in order. Refs are left out.
func byPath(changes []journal.Change) [][]*journal.Change {
	paths := map[string][]*journal.Change{}
	add := func(c *journal.Change) {
		if !c.Has(journal.OfRef) && !journal.IsAside(c.Path) {
			paths[c.Path] = append(paths[c.Path], c)
		}
	}
	for i := range changes {
		c := &changes[i]
		if add(c); c.From != "" {
			add(&journal.Change{Path: c.From, Order: c.Order, Old: c.New, Flags: c.Flags})
		}
	}
	return slices.SortedFunc(maps.Values(paths), func(a, b []*journal.Change) int { return cmp.Compare(a[0].Path, b[0].Path) })
}

// describeChanges fills in what history shows of a step's changes.
func (r *Record) describeChanges(changes []journal.Change) {
	r.Counts, r.Paths, r.Cache = Counts{}, nil, len(changes) > 0
	var files, refs, others []string
	for _, list := range byPath(changes) {
		first, last := list[0], list[len(list)-1]
		if first.Old.Kind == Absent && last.New.Kind == Absent {
			continue
		}
		r.add(first.Old.Kind, last.New.Kind)
		// A folder is a cache's if it holds only such files.
		isDir := first.Old.Kind == Dir || last.New.Kind == Dir
		r.Cache = r.Cache && (first.Has(journal.InCache) || isDir)
		if isDir || first.Has(journal.InCache) || inDotGit(first.Path) {
			others = append(others, first.Path)
		} else {
			files = append(files, first.Path)
		}
	}
	for i := range changes {
		if c := &changes[i]; c.Has(journal.OfRef) && !slices.Contains(refs, c.Path) && len(refs) < maxNamedPaths {
			refs = append(refs, c.Path)
		}
	}
	r.Cache = r.Cache && slices.ContainsFunc(changes, func(c journal.Change) bool { return c.Has(journal.InCache) })
	if files = append(files, refs...); len(files) == 0 {
		files = others
	}
	for _, path := range files[:min(len(files), maxNamedPaths)] {
		r.Paths = append(r.Paths, shorten(path))
	}
}

func shorten(path string) string {
	if len(path) > maxNamedBytes {
		return "…" + path[len(path)-maxNamedBytes:]
	}
	return path
}

// touches reports whether a change is at or below one of paths, or there are none.
func touches(c *journal.Change, paths []string) bool {
	return selected(c.Path, paths) || c.From != "" && selected(c.From, paths)
}
