package gitdir

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
	"slices"
	"strings"
)

// MaxStoredBytes is the largest object that a Store reads.
const MaxStoredBytes = 256 << 20

// Store reads objects of every kind, from the first git folder that has them.
// It is for one goroutine.
type Store []*objects

// OpenStore lists the packs in dirs. Close must follow.
func OpenStore(dirs ...Folder) (s Store) {
	for _, dir := range dirs {
		o := openObjects(dir)
		o.maxBytes, s = MaxStoredBytes, append(s, o)
	}
	return s
}

// Close closes the packs.
func (s Store) Close() {
	for _, o := range s {
		o.close()
	}
}

// Has reports whether a folder claims to hold the object.
func (s Store) Has(id ID) bool {
	return id != "" && slices.ContainsFunc(s, func(o *objects) bool { return o.has(id) })
}

func (s Store) read(id ID, kind string) (object, error) {
	for _, o := range s {
		// Each object has an allowance of its own, with room for a large one's deltas.
		o.work = -8 * MaxStoredBytes
		if got := o.read(id); got.kind != "" && (got.kind == kind || kind == "") {
			return got, nil
		}
	}
	return object{}, fmt.Errorf("the object %s is missing, damaged, of the wrong kind or over %d MiB", id, MaxStoredBytes>>20)
}

// Blob returns a file's content.
func (s Store) Blob(id ID) ([]byte, error) {
	got, err := s.read(id, "blob")
	return got.content, err
}

// WriteLoose writes the content of the file that LooseName names.
func (s Store) WriteLoose(w io.Writer, id ID) error {
	got, err := s.read(id, "")
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	// The level is valid, and writing to memory cannot fail.
	z, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed)
	fmt.Fprintf(z, "%s %d\x00", got.kind, len(got.content))
	_, _ = z.Write(got.content)
	_ = z.Close()
	_, err = w.Write(packed.Bytes())
	return err
}

// Reaches reports whether id is one of tips or their ancestor, as far as the
// nearest MaxCommits commits show.
func (s Store) Reaches(tips []ID, id ID) bool {
	queue, seen := slices.Clone(tips), map[ID]bool{}
	for i := 0; i < len(queue) && len(seen) < MaxCommits; i++ {
		if at := queue[i]; at == id {
			return true
		} else if !seen[at] {
			seen[at] = true
			got, _ := s.read(at, "")
			queue = append(queue, parseCommit(got).parents...)
		}
	}
	return slices.Contains(queue, id)
}

// Peel follows annotated tags. It returns "" for what leads to a tree or a blob.
func (s Store) Peel(id ID) ID {
	const maxTags = 16
	for range maxTags {
		switch got, _ := s.read(id, ""); {
		case got.kind == "tree", got.kind == "blob":
			return ""
		case got.kind != "tag" || len(parseCommit(got).parents) == 0:
			return id
		default:
			id = parseCommit(got).parents[0]
		}
	}
	return id
}

// Files returns a way to ask what a commit has at a path. That is "" for nothing,
// and for what cannot be read.
func (s Store) Files(commit ID) func(path string) ID {
	var top ID
	if commit != "" {
		got, _ := s.read(commit, "commit")
		top = parseCommit(got).tree
	}
	trees := map[ID]map[string]treeEntry{"": nil}
	return func(path string) ID {
		id := top
		for name := range strings.SplitSeq(path, "/") {
			if _, known := trees[id]; !known {
				got, _ := s.read(id, "tree")
				trees[id], _ = parseTree(got.content, len(id), false)
			}
			id = trees[id][name].id
		}
		return id
	}
}
