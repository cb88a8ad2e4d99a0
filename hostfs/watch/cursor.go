package watch

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// maxPaths is how many changes a cursor keeps before it says that anything may
// have changed.
const maxPaths = 65_536

// Changes is what happened in a tree between two looks. Paths are relative to
// the root and sorted. One that is listed may be unchanged; one that has
// changed is in Paths, or at or below one of Trees.
type Changes struct {
	// Paths were created, written, removed, renamed or given another status.
	Paths []string
	// Trees are folders at and below which anything may have changed: they are
	// new, gone, moved or not watched. At the first look it is ".".
	Trees []string
	// Found are the entries below Trees that the cursor's filter chose.
	Found []string
	// Closed are the folders below Trees that could not be listed.
	Closed map[string]error
}

// Empty reports whether nothing has changed.
func (c *Changes) Empty() bool { return len(c.Paths)+len(c.Trees) == 0 }

// Filter chooses entries during a scan. It is called from many goroutines,
// with the watcher locked.
type Filter func(dir string, e Entry) bool

// Cursor is one reader's place in a tree's changes.
type Cursor struct {
	tree                *Tree
	filter              Filter
	wake                chan<- struct{}
	paths, trees, found map[string]bool
	closed              map[string]error
	only                func(dir, name string, isDir bool) bool
	// due says that the reader is to be woken once the watcher has caught up.
	due bool
}

// Cursor returns a new reader. filter may be nil, and so may wake, which gets
// a value, if it has room, after an event or a scan that found something. What
// has no watch wakes nobody: poll from time to time unless the watcher is Complete.
func (t *Tree) Cursor(filter Filter, wake chan<- struct{}) *Cursor {
	c := &Cursor{tree: t, filter: filter, wake: wake}
	c.reset()
	t.watcher.mu.Lock()
	defer t.watcher.mu.Unlock()
	t.cursors = append(t.cursors, c)
	c.everything()
	t.first = t.first || filter != nil
	return c
}

// Only keeps events out of Paths, and from waking the reader, unless wanted
// chooses their name. A name that is made or moved in is always reported: it
// may be a socket, or a hard link to any file. wanted is called with the watcher
// locked, and must not keep name, whose bytes are reused.
func (c *Cursor) Only(wanted func(dir, name string, isDir bool) bool) *Cursor {
	c.tree.watcher.mu.Lock()
	defer c.tree.watcher.mu.Unlock()
	c.only = wanted
	return c
}

// Close ends the reading.
func (c *Cursor) Close() {
	t := c.tree
	t.watcher.mu.Lock()
	defer t.watcher.mu.Unlock()
	t.cursors = slices.DeleteFunc(t.cursors, func(other *Cursor) bool { return other == c })
}

// Next polls the watcher, and returns the changes since the last look.
func (c *Cursor) Next() Changes {
	c.tree.watcher.Poll()
	return c.Take()
}

// Take is Next without the poll, for a reader of several trees.
func (c *Cursor) Take() Changes {
	c.tree.watcher.mu.Lock()
	defer c.tree.watcher.mu.Unlock()
	if len(c.paths)+len(c.trees) == 0 {
		return Changes{}
	}
	defer c.reset()
	return Changes{
		Paths: slices.Sorted(maps.Keys(c.paths)), Trees: slices.Sorted(maps.Keys(c.trees)),
		Found: slices.Sorted(maps.Keys(c.found)), Closed: c.closed,
	}
}

func (c *Cursor) reset() {
	c.paths, c.trees, c.found, c.closed = map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]error{}
}

func (c *Cursor) everything() {
	c.trees["."] = true
	if c.filter != nil {
		c.tree.stale["."] = true
	}
}

func (c *Cursor) add(set map[string]bool, path string) {
	if len(set) >= maxPaths {
		clear(set)
		c.everything()
		c.due = true
	}
	set[path] = true
}

func (c *Cursor) notify() {
	if !c.due {
		return
	}
	c.due = false
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// sift adds to found the entries of a folder that the cursor's filter chooses. mu guards
// the cursor among the threads of a scan.
func (c *Cursor) sift(f *Folder, mu *sync.Mutex, wake bool) {
	if f.Err != nil {
		mu.Lock()
		c.closed[f.Path], c.due = f.Err, c.due || wake
		mu.Unlock()
	}
	if c.filter == nil {
		return
	}
	for _, e := range f.Entries {
		if c.filter(f.Path, e) {
			mu.Lock()
			// A copy, or the name would keep its whole listing in memory.
			c.found[strings.Clone(Join(f.Path, e.Name))], c.due = true, c.due || wake
			mu.Unlock()
		}
	}
}
