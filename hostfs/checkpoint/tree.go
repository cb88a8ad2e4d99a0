package checkpoint

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"realm/hostfs/checkpoint/internal/journal"
	"realm/hostfs/checkpoint/internal/store"
)

// Hash names content.
type Hash = store.Hash

// Kind is what lies at a path, or why it was left out.
type Kind = journal.Kind

// The kinds, which package journal describes.
const (
	Absent  = journal.Absent
	File    = journal.File
	Dir     = journal.Dir
	Symlink = journal.Symlink

	Ignored    = journal.Ignored
	Excluded   = journal.Excluded
	Credential = journal.Credential
	TooLarge   = journal.TooLarge
	OverCap    = journal.OverCap
	Unreadable = journal.Unreadable
	Special    = journal.Special
)

// self is the entry of the top folder that holds the workspace's own mode.
const self = "."

// Entry is one name in a stored folder.
type Entry struct {
	Name           string
	Kind           Kind
	Mode, UID, GID uint32
	// Hash names a file's content, a link's target or a folder's entries.
	Hash Hash
	// gist is set for a git index, and leaves out what a refresh rewrites.
	gist Hash
}

// same ignores owners, which only root could restore, and what a folder holds.
func (e Entry) same(other Entry) bool {
	return e.Kind == other.Kind && e.Mode == other.Mode &&
		(e.Kind == Dir || e.Hash == other.Hash || e.gist != Hash{} && e.gist == other.gist)
}

func (e *Entry) encode(b []byte) []byte {
	b = append(append(b, e.Name...), 0, byte(e.Kind))
	if !e.Kind.Held() {
		return b
	}
	for _, n := range []uint32{e.Mode, e.UID, e.GID} {
		b = binary.LittleEndian.AppendUint32(b, n)
	}
	if b = append(b, e.Hash[:]...); e.gist == (Hash{}) {
		return append(b, 0)
	}
	return append(append(b, 1), e.gist[:]...)
}

// decoder reads past the end as zeros, and remembers that it did.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.rest, d.bad = nil, true
		return make([]byte, n)
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) text() string {
	b := d.take(slices.Index(d.rest, 0) + 1)
	if len(b) == 0 {
		d.rest, d.bad = nil, true
		return ""
	}
	return string(b[:len(b)-1])
}

func (d *decoder) uint32() uint32 { return binary.LittleEndian.Uint32(d.take(4)) }
func (d *decoder) int64() int64   { return int64(binary.LittleEndian.Uint64(d.take(8))) }

func (d *decoder) entry() Entry {
	e := Entry{Name: d.text(), Kind: Kind(d.take(1)[0])}
	if e.Kind.Held() {
		e.Mode, e.UID, e.GID, e.Hash = d.uint32(), d.uint32(), d.uint32(), Hash(d.take(len(Hash{})))
		if d.take(1)[0] == 1 {
			e.gist = Hash(d.take(len(Hash{})))
		}
	}
	return e
}

// forest reads stored folders, each once.
type forest struct {
	store *store.Store
	read  map[Hash][]Entry
	// unstored has the folders and links of a scan that stored nothing.
	unstored map[Hash][]byte
}

func (f *forest) object(hash Hash) ([]byte, error) {
	if data, ok := f.unstored[hash]; ok {
		return data, nil
	}
	return f.store.Read(hash)
}

func (h *History) forest() *forest { return &forest{store: h.store, read: map[Hash][]Entry{}} }

func top(tree Hash) Entry { return Entry{Kind: Dir, Hash: tree} }

// entries returns what e holds, sorted by name.
func (f *forest) entries(e Entry) ([]Entry, error) {
	if e.Kind != Dir {
		return nil, nil
	}
	if entries, ok := f.read[e.Hash]; ok {
		return entries, nil
	}
	data, err := f.object(e.Hash)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(data)/56)
	for d := (decoder{rest: data}); len(d.rest) > 0; {
		e := d.entry()
		if d.bad || e.Name == "" || e.Name == ".." || strings.Contains(e.Name, "/") {
			return nil, errors.New("a stored folder is malformed")
		}
		entries = append(entries, e)
	}
	f.read[e.Hash] = entries
	return entries, nil
}

// lookup returns what tree has at path, or the left-out folder above it.
func (f *forest) lookup(tree Hash, path string) (Entry, error) {
	e := top(tree)
	for name := range strings.SplitSeq(path, "/") {
		if e.Kind.LeftOut() {
			break
		}
		entries, err := f.entries(e)
		i, found := slices.BinarySearchFunc(entries, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
		if !found {
			return Entry{}, err
		}
		e = entries[i]
	}
	return e, nil
}

// walk visits all below e, except what lies in a folder that visit declines.
func (f *forest) walk(path string, e Entry, visit func(path string, e Entry) bool) error {
	entries, err := f.entries(e)
	for _, e := range entries {
		if path := join(path, e.Name); visit(path, e) && err == nil {
			err = f.walk(path, e, visit)
		}
	}
	return err
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// parent is for a Change's path, and returns "" above the top of either root.
func parent(path string) string {
	dir, _ := split(path)
	return dir
}

func split(path string) (dir, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// within takes "" for the whole workspace.
func within(path, dir string) bool {
	return dir == "" || strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

// selected takes no paths for all.
func selected(path string, paths []string) bool {
	return len(paths) == 0 || slices.ContainsFunc(paths, func(p string) bool { return within(path, p) })
}
