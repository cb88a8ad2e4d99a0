package gitdir

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	// MaxCommits is how many commits are searched, nearest to a ref first: so
	// many from before the first command, and as many from after.
	MaxCommits = 5000
	// maxCached bounds the commits and the tree entries that are kept parsed.
	maxCached = 200_000
	treeMode  = 0o40000
)

// Versions is what one regular file has been in the user's own commits. It
// says no wherever it cannot tell.
type Versions struct {
	blobs      map[ID]bool
	any, lacks bool
}

// Holds reports whether some commit of the user's has this content in the file.
func (v Versions) Holds(content []byte) bool {
	return v.Any() && slices.ContainsFunc(hashSizes, func(size int) bool { return v.blobs[hashObject("blob", content, size)] })
}

// Any reports whether some commit of the user's has the file, or a folder of its name.
func (v Versions) Any() bool { return v.any }

// Lacks reports whether some commit of the user's has no such file.
func (v Versions) Lacks() bool { return v.lacks }

func (v *Versions) add(e treeEntry) {
	switch {
	case e == absent:
		v.lacks = true
	case isRegular(e.mode):
		v.blobs[e.id], v.any = true, true
	case e.mode == treeMode:
		v.any = true
	}
}

// Versions looks up the file name, which is relative to the top of a checkout
// of the repository whose common git folder is at key.
//
// Every commit from before the first command counts in full. A later one of
// the user's may stand on a command's commit, or hold what a command staged. So
// it counts only for what it changed, and not for content that a command stored.
func (o *Ownership) Versions(key string, own, common Folder, name string) Versions {
	v := Versions{blobs: map[ID]bool{}}
	r, err := o.repository(key, own, common)
	if err != nil || r.disowned {
		return v
	}
	o.parsed.Lock()
	defer o.parsed.Unlock()
	if len(o.parsed.commits)+len(o.parsed.entries) > maxCached || o.parsed.commits == nil {
		o.parsed.commits, o.parsed.entries = map[ID]commit{}, map[treeName]treeEntry{}
	}
	h := history{openObjects(common), &o.parsed, map[ID]bool{}}
	defer h.store.close()
	h.walk(r.roots, func(_ ID, c commit) { v.add(h.lookUp(c.tree, name)) })
	// Behind a link, objects could arrive without passing Touch.
	if info, err := os.Lstat(key + "/objects"); err != nil || !info.IsDir() {
		return v
	}
	h.walk(tips(own, common), func(id ID, c commit) {
		if o.brought(r, id) {
			return
		}
		e := h.lookUp(c.tree, name)
		inherited := slices.ContainsFunc(c.parents, func(parent ID) bool {
			before := h.lookUp(h.commit(parent).tree, name)
			return before.id == e.id || before == unreadable
		})
		if !inherited && (e.id == "" || h.store.has(e.id) && !o.brought(r, e.id)) {
			v.add(e)
		}
	})
	return v
}

// tips returns what the refs name, at most MaxCommits: HEAD, then the branches.
func tips(own, common Folder) (ids []ID) {
	refs, _ := Refs(own, common)
	seen := map[ID]bool{"": true}
	names := slices.Sorted(maps.Keys(refs))
	for _, name := range slices.Concat([]string{refs["HEAD"].Target}, names) {
		if id := refs[name].ID; !seen[id] && len(ids) < MaxCommits {
			seen[id], ids = true, append(ids, id)
		}
	}
	return ids
}

// parsed caches what objects say. They are named by hash, so it never goes stale.
type parsed struct {
	sync.Mutex
	commits map[ID]commit
	entries map[treeName]treeEntry
}

// commit has no tree if it is a tag, whose object is then its parent.
type commit struct {
	tree    ID
	parents []ID
}

type treeName struct {
	tree ID
	name string
}

type treeEntry struct {
	id   ID
	mode uint32
}

var absent, unreadable = treeEntry{}, treeEntry{mode: 1}

// history reads commits and trees for one question.
type history struct {
	store *objects
	cache *parsed
	seen  map[ID]bool
}

// walk visits the commits that an earlier walk has not, breadth first.
func (h history) walk(from []ID, visit func(ID, commit)) {
	var queue []ID
	add := func(ids []ID) {
		for _, id := range ids {
			if !h.seen[id] && len(queue) < MaxCommits {
				h.seen[id], queue = true, append(queue, id)
			}
		}
	}
	add(from)
	for i := 0; i < len(queue); i++ {
		c := h.commit(queue[i])
		if add(c.parents); c.tree != "" {
			visit(queue[i], c)
		}
	}
}

func (h history) commit(id ID) commit {
	c, known := h.cache.commits[id]
	if known {
		return c
	}
	if got := h.store.read(id); got.kind == "commit" || got.kind == "tag" {
		c = parseCommit(got)
		h.cache.commits[id] = c
	}
	return c
}

func parseCommit(o object) (c commit) {
	const maxParents = 256
	header, _, _ := strings.Cut(string(o.content), "\n\n")
	for line := range strings.SplitSeq(header, "\n") {
		switch field, value, _ := strings.Cut(line, " "); o.kind + " " + field {
		case "commit tree":
			c.tree = cmp.Or(c.tree, ParseID(value))
		case "commit parent", "tag object":
			if c.parents = append(c.parents, ParseID(value)); len(c.parents) > maxParents {
				return commit{}
			}
		}
	}
	return c
}

func (h history) lookUp(tree ID, path string) treeEntry {
	name, rest, deeper := strings.Cut(path, "/")
	switch e := h.entry(tree, name); {
	case !deeper || e == unreadable:
		return e
	case e.mode == treeMode:
		return h.lookUp(e.id, rest)
	}
	return absent
}

// entry looks name up in a tree, whose entries are "MODE NAME\0HASH".
func (h history) entry(tree ID, name string) treeEntry {
	e, known := h.cache.entries[treeName{tree, name}]
	if known {
		return e
	}
	got := h.store.read(tree)
	// Git knows the empty tree without storing it.
	if got.kind != "tree" && tree != hashObject("tree", nil, len(tree)) {
		return unreadable
	}
	for c := (cursor{rest: got.content}); len(c.rest) > 0 && e == absent; {
		digits, have, id := c.until(' '), c.until(0), c.take(len(tree))
		if string(have) == name {
			mode, _ := strconv.ParseUint(string(digits), 8, 32)
			e = treeEntry{ID(id), uint32(mode)}
		}
	}
	h.cache.entries[treeName{tree, name}] = e
	return e
}
