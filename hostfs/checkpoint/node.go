package checkpoint

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// node is an entry as the last scan saw it.
type node struct {
	Entry
	stamp stamp
	// kids are sorted by name.
	kids []*node
}

// stamp changes whenever a file does: no program can set the ctime. The zero
// value matches no file.
type stamp struct{ inode, size, mtime, ctime int64 }

func stampOf(st *unix.Stat_t) stamp {
	return stamp{int64(st.Ino), st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
}

// conclusive reports whether a write after now would give another stamp. The
// kernel's clock for files moves in ticks, and some file systems keep only seconds.
func (s stamp) conclusive(now time.Time) bool {
	margin := 25 * time.Millisecond
	if s.ctime%int64(time.Second) == 0 {
		margin = 2 * time.Second
	}
	return s.ctime < now.Add(-margin).UnixNano()
}

func (n *node) index(name string) (int, bool) {
	return slices.BinarySearchFunc(n.kids, name, func(kid *node, name string) int { return strings.Compare(kid.Name, name) })
}

// hash may be called on nil.
func (n *node) hash() (h Hash) {
	if n != nil {
		h = n.Hash
	}
	return h
}

// kid may be called on nil.
func (n *node) kid(name string) *node {
	if n != nil {
		if i, ok := n.index(name); ok {
			return n.kids[i]
		}
	}
	return nil
}

const cacheMagic = "realm-stamps 1\n"

// saveCache spares the next session from reading unchanged files. It is not
// synced: a torn one fails its checksum, and a stale one its stamps.
func saveCache(path string, root *node) error {
	b := root.encodeAll([]byte(cacheMagic))
	return os.WriteFile(path, binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), 0o600)
}

func (n *node) encodeAll(b []byte) []byte {
	b = n.encode(b)
	for _, v := range []int64{n.stamp.inode, n.stamp.size, n.stamp.mtime, n.stamp.ctime, int64(len(n.kids))} {
		b = binary.LittleEndian.AppendUint64(b, uint64(v))
	}
	for _, kid := range n.kids {
		b = kid.encodeAll(b)
	}
	return b
}

// loadCache returns nil if there is no sound cache.
func loadCache(path string) *node {
	b, _ := os.ReadFile(path)
	end := len(b) - 4
	if !bytes.HasPrefix(b, []byte(cacheMagic)) || crc32.ChecksumIEEE(b[:end]) != binary.LittleEndian.Uint32(b[end:]) {
		return nil
	}
	return (&decoder{rest: b[len(cacheMagic):end]}).node()
}

func (d *decoder) node() *node {
	n := &node{Entry: d.entry(), stamp: stamp{d.int64(), d.int64(), d.int64(), d.int64()}}
	for kids := d.int64(); kids > 0 && !d.bad; kids-- {
		n.kids = append(n.kids, d.node())
	}
	return n
}

// suspect is the part of a tree that a scan has to look at.
type suspect struct {
	// written is for a path that an event named. A write through a mapping need
	// not move its stamp.
	written bool
	// whole takes in everything below.
	whole bool
	below map[string]*suspect
}

func (s *suspect) at(path string) *suspect {
	if path == "." {
		return s
	}
	for name := range strings.SplitSeq(path, "/") {
		if s.below[name] == nil {
			if s.below == nil {
				s.below = map[string]*suspect{}
			}
			s.below[name] = &suspect{}
		}
		s = s.below[name]
	}
	return s
}

func (s suspect) kid(name string) (kid suspect) {
	if named := s.below[name]; named != nil {
		kid = *named
	}
	kid.whole = kid.whole || s.whole
	return kid
}
