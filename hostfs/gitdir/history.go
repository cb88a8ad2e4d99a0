package gitdir

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"path"
	"strings"
)

const (
	// MaxCommits is how many commits are searched, nearest to a ref first.
	MaxCommits = 5000
	// maxRefs bounds the loose refs, and maxRefBytes the file of packed ones.
	maxRefs, maxRefBytes = 10_000, 16 << 20
)

// History is what had been committed at one moment. It keeps the hashes that
// the refs had then, so nothing written later can add to it.
type History struct {
	dir  Folder
	tips []byte
	// versions holds, for each path asked about, the objects that it has been.
	versions map[string]map[ID]bool
}

// Snapshot notes the refs of the git folder common, and the HEAD of own, which
// differs from it for a linked worktree.
func Snapshot(own, common Folder) *History {
	h := &History{dir: common, versions: map[string]map[ID]bool{}}
	note := func(dir Folder, name string, limit int64) bool {
		text, err := Read(dir, name, limit)
		h.tips = append(append(h.tips, text...), '\n')
		return err == nil
	}
	note(own, "HEAD", maxNameBytes)
	for queue, i := []string{"refs"}, 0; i < min(len(queue), maxRefs); i++ {
		if !note(common, queue[i], 128) {
			for _, name := range common.List(queue[i]) {
				queue = append(queue, queue[i]+"/"+name)
			}
		}
	}
	note(common, "packed-refs", maxRefBytes)
	return h
}

// Holds reports whether some commit has content in the file at name. It says
// no where it cannot tell, as in a repository that uses SHA-256 or reftables.
func (h *History) Holds(name string, content []byte) bool {
	if h.versions[name] == nil {
		store := openObjects(h.dir)
		defer store.close()
		h.find(store, name)
	}
	return h.versions[name][hashObject("blob", content, sha1.Size)]
}

func (h *History) find(store *objects, name string) map[ID]bool {
	if found := h.versions[name]; found != nil {
		return found
	}
	found := map[ID]bool{}
	if name == "." {
		h.roots(store, found)
	} else {
		for tree := range h.find(store, path.Dir(name)) {
			if kind, content := store.read(tree); kind == "tree" {
				if id := entry(content, path.Base(name)); id != "" {
					found[id] = true
				}
			}
		}
	}
	h.versions[name] = found
	return found
}

// roots adds the tree of each commit to found.
func (h *History) roots(store *objects, found map[ID]bool) {
	var queue []ID
	seen := map[ID]bool{}
	visit := func(text string) {
		if id := parseID(text); id != "" && !seen[id] {
			seen[id], queue = true, append(queue, id)
		}
	}
	for line := range bytes.Lines(h.tips) {
		visit(string(line))
	}
	for i := 0; i < min(len(queue), MaxCommits); i++ {
		kind, content := store.read(queue[i])
		if kind != "commit" && kind != "tag" {
			continue
		}
		header, _, _ := strings.Cut(string(content), "\n\n")
		for line := range strings.Lines(header) {
			switch field, value, _ := strings.Cut(line, " "); field {
			case "tree":
				found[parseID(value)] = true
			case "parent", "object":
				visit(value)
			}
		}
	}
}

// parseID reads the hash that text starts with.
func parseID(text string) ID {
	raw, err := hex.DecodeString(text[:min(len(text), 2*sha1.Size)])
	if err != nil || len(raw) != sha1.Size {
		return ""
	}
	return ID(raw)
}

// entry looks name up in a tree, whose entries are "MODE NAME\0HASH".
func entry(tree []byte, name string) ID {
	for {
		label, rest, _ := bytes.Cut(tree, []byte{0})
		if len(rest) < sha1.Size {
			return ""
		}
		if _, have, _ := bytes.Cut(label, []byte{' '}); string(have) == name {
			return ID(rest[:sha1.Size])
		}
		tree = rest[sha1.Size:]
	}
}
