package gitdir

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
)

// Limits of one Transfer. A few forged trees can name any number of paths.
const (
	maxTransferCommits = 100_000
	maxTransferPaths   = 2_000_000
	maxTreeDepth       = 2048
)

// Transfer finds what one store must be given to have another's commits. It
// trusts To, and checks all that it takes from From, as git fsck does.
type Transfer struct {
	From, To Store
	// Allow is asked about each path that a commit changes: one in which it
	// differs from all its parents. mode is git's, or 0 for a deletion.
	Allow func(path string, mode uint32, content []byte) error

	// Objects come after all that they name, so To is whole wherever a copy stops.
	Objects []ID
	Commits int

	listed map[ID]bool
	paths  int
}

// Add lists what the commit tip needs.
func (t *Transfer) Add(ctx context.Context, tip ID) error {
	if t.listed == nil {
		t.listed = map[ID]bool{}
	}
	// A commit stays on the stack until its parents are done.
	stack, opened := []ID{tip}, map[ID]commit{}
	for len(stack) > 0 {
		id := stack[len(stack)-1]
		c, again := opened[id]
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case t.listed[id] || t.To.Has(id):
			if _, err := t.read(id, "commit"); err != nil {
				return err
			}
			stack = stack[:len(stack)-1]
		case again:
			if err := t.commit(c); err != nil {
				return fmt.Errorf("commit %.12s: %w", id.String(), err)
			}
			t.list(id)
			t.Commits++
		case len(opened) >= maxTransferCommits:
			return fmt.Errorf("there are over %d new commits", maxTransferCommits)
		default:
			got, err := t.read(id, "commit")
			if err == nil {
				c, err = checkCommit(got, len(id))
			}
			if err != nil {
				return fmt.Errorf("commit %.12s: %w", id.String(), err)
			}
			opened[id], stack = c, append(stack, c.parents...)
		}
	}
	return nil
}

func (t *Transfer) read(id ID, kind string) (object, error) {
	return slices.Concat(t.To, t.From).read(id, kind)
}

func (t *Transfer) list(id ID) {
	if !t.listed[id] && !t.To.Has(id) {
		t.listed[id], t.Objects = true, append(t.Objects, id)
	}
}

func (t *Transfer) commit(c commit) error {
	var before []ID
	for _, parent := range c.parents {
		got, err := t.read(parent, "commit")
		if err != nil {
			return err
		}
		before = append(before, parseCommit(got).tree)
	}
	return t.tree("", c.tree, before, 0)
}

// entries reads a tree, of which "" is an empty one.
func (t *Transfer) entries(id ID, strict bool) (map[string]treeEntry, error) {
	if id == "" || id == hashObject("tree", nil, len(id)) {
		return nil, nil
	}
	got, err := t.read(id, "tree")
	if err != nil {
		return nil, err
	}
	return parseTree(got.content, len(id), strict)
}

// tree looks only at what differs from each of before. The rest came with a
// parent, and in a partial clone need not be there at all.
func (t *Transfer) tree(dir string, id ID, before []ID, depth int) error {
	if slices.Contains(before, id) {
		return nil
	}
	now, err := t.entries(id, !t.To.Has(id))
	olds := make([]map[string]treeEntry, len(before))
	for i := 0; i < len(before) && err == nil; i++ {
		olds[i], err = t.entries(before[i], false)
	}
	if err != nil {
		return fmt.Errorf("%q: %w", dir+"/", err)
	}
	names := map[string]treeEntry{}
	if maps.Copy(names, now); len(olds) > 0 {
		maps.Copy(names, olds[0])
	}
	if t.paths += len(names)/64 + 1; t.paths > maxTransferPaths || depth > maxTreeDepth {
		return fmt.Errorf("the commits change over %d paths, or have folders over %d deep", maxTransferPaths, maxTreeDepth)
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		e, inherited, subtrees := now[name], false, make([]ID, len(olds))
		for i, old := range olds {
			if inherited = inherited || old[name] == e; old[name].mode == treeMode {
				subtrees[i] = old[name].id
			}
		}
		if !inherited {
			t.paths++
			if err := t.entry(dir, name, e, subtrees, depth); err != nil {
				return err
			}
		}
	}
	if id != "" && t.From.Has(id) {
		t.list(id)
	}
	return nil
}

func (t *Transfer) entry(dir, name string, e treeEntry, subtrees []ID, depth int) error {
	at := path.Join(dir, name)
	if err := checkName(name, e.mode); err != nil && e != absent {
		return fmt.Errorf("%q in %q %w", name, dir+"/", err)
	}
	if e.mode == treeMode {
		return t.tree(at, e.id, subtrees, depth+1)
	}
	// A folder that was here is gone, with all that it held.
	if slices.ContainsFunc(subtrees, func(id ID) bool { return id != "" }) {
		if err := t.tree(at, "", subtrees, depth+1); err != nil || e == absent {
			return err
		}
	}
	var content []byte
	if e != absent && e.mode != gitlinkMode {
		got, err := t.read(e.id, "blob")
		if content = got.content; err == nil && spells(name, ".gitmodules") {
			err = checkModules(content)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", at, err)
		}
		t.list(e.id)
	}
	return t.Allow(at, e.mode, content)
}
