package checkpoint

import (
	"bytes"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/journal"
	"realm/hostfs/checkpoint/internal/sparse"
	"realm/hostfs/checkpoint/internal/store"
	"realm/spec"
)

// maxComparedBytes is the size up to which files are compared even though their
// stamps agree: a program can give other content the same size and time.
const maxComparedBytes = 1 << 20

// item is a version, with its content if that is not the history's.
type item struct {
	journal.Version
	// at is the path that holds it now.
	at string
	// data is what an undo has put together.
	data []byte
}

// contents finds and reads the content of versions, for one diff or one plan.
type contents struct {
	*History
	// records are searched for the content of a version that no copy was made of when it was
	// written. The step that later replaced it has kept it as its Old; if none has, it is
	// still in the workspace.
	records []Record
	stored  map[journal.Stamp]journal.Version
	lastAt  map[journal.Stamp]string
}

func (h *History) holds(v *journal.Version) bool {
	return h.store.Has(v.Hash) || v.Kept != "" && h.journal.HasKept(*v)
}

func (c *contents) readable(it *item) bool {
	return it.at != "" || it.data != nil || c.holds(&it.Version)
}

func (c *contents) index() {
	if c.stored != nil {
		return
	}
	c.stored, c.lastAt = map[journal.Stamp]journal.Version{}, map[journal.Stamp]string{}
	for i := range c.records {
		if c.records[i].hasTree() {
			continue
		}
		// A step that cannot be read only leaves content unknown.
		changes, _ := c.changesOf(&c.records[i])
		for _, change := range changes {
			for _, v := range []journal.Version{change.Old, change.New} {
				if v.Kind == File && (v.Kept != "" || v.Hash != Hash{}) && c.holds(&v) {
					c.stored[v.Stamp] = v
				}
			}
			if change.From != "" {
				c.lastAt[change.New.Stamp] = change.Path
			}
		}
	}
}

// kept returns v with content that the history holds, under whichever step.
func (c *contents) kept(v journal.Version) (item, bool) {
	if v.Kind != File || c.holds(&v) {
		return item{Version: v}, true
	}
	if v.Inode == 0 || v.Lost == Credential {
		return item{Version: v}, false
	}
	c.index()
	other, ok := c.stored[v.Stamp]
	v.Hash, v.Kept = other.Hash, other.Kept
	return item{Version: v}, ok
}

// find is kept, but also takes a file that is still at path, or where it was moved.
func (c *contents) find(v journal.Version, path string) (item, bool) {
	isAt := func(path string) bool {
		st := c.roots.Stat(path)
		return st != nil && journal.StampOf(st) == v.Stamp && !c.secret(c.Rules, path, st, func() []byte { return nil })
	}
	if v.Kind == File && !c.holds(&v) && isAt(path) {
		return item{Version: v, at: path}, true
	}
	it, ok := c.kept(v)
	if moved := c.lastAt[v.Stamp]; !ok && moved != "" && isAt(moved) {
		return item{Version: v, at: moved}, true
	}
	return it, ok
}

// open returns nil for content in the store or in memory.
func (c *contents) open(it *item) (*os.File, error) {
	switch {
	case it.data != nil, it.at == "" && c.store.Has(it.Hash):
		return nil, nil
	case it.at != "":
		return c.roots.Open(it.at)
	case it.Kept != "":
		return c.journal.OpenKept(it.Version)
	}
	return nil, fs.ErrNotExist
}

// read returns up to limit bytes from the start of a file.
func (c *contents) read(it *item, limit int64) ([]byte, error) {
	f, err := c.open(it)
	switch {
	case err != nil:
		return nil, err
	case f != nil:
		defer f.Close()
		data := bytes.NewBuffer(make([]byte, 0, min(it.Size, limit)+bytes.MinRead))
		_, err := data.ReadFrom(io.LimitReader(f, limit))
		return data.Bytes(), err
	case it.data != nil:
		return it.data[:min(it.Size, limit)], nil
	case it.Size > limit:
		return c.store.Head(it.Hash, int(limit))
	}
	return c.store.Read(it.Hash)
}

func (c *contents) digest(it *item) (Hash, error) {
	f, err := c.open(it)
	switch {
	case err != nil:
		return Hash{}, err
	case f != nil:
		defer f.Close()
		return store.Digest(f)
	case it.data != nil:
		return store.Sum(it.data), nil
	}
	return it.Hash, nil
}

// copyTo fills the empty file to. Holes stay holes.
func (c *contents) copyTo(to *os.File, it *item) error {
	f, err := c.open(it)
	switch {
	case err != nil:
		return err
	case f != nil:
		defer f.Close()
		info, err := f.Stat()
		if err == nil {
			_, err = sparse.Copy(to, f, info.Size())
		}
		return err
	case it.data != nil:
		_, err := to.Write(it.data)
		return err
	}
	return c.store.CopyTo(to, it.Hash)
}

// same reports whether two versions are known to have one kind and content.
func (c *contents) same(a, b item) bool {
	switch {
	case a.Kind != b.Kind:
		return false
	case a.Kind != File:
		return a.Text == b.Text
	case a.Size != b.Size:
		return false
	}
	stamps := a.Inode != 0 && a.Stamp == b.Stamp
	if stamps && (a.Size > maxComparedBytes || !c.readable(&a) || !c.readable(&b)) {
		return true
	}
	var sums [2]Hash
	for i, it := range []item{a, b} {
		if !c.readable(&it) {
			it, _ = c.kept(it.Version)
		}
		var err error
		if sums[i], err = c.digest(&it); err != nil {
			return stamps
		}
	}
	return sums[0] == sums[1]
}

// stat describes an item as if it were on the disk. Only one that is has an
// inode: a number that a removed file had may be another's by now.
func (it *item) stat() *unix.Stat_t {
	kind := map[Kind]uint32{File: unix.S_IFREG, Dir: unix.S_IFDIR, Symlink: unix.S_IFLNK, Special: unix.S_IFIFO}[it.Kind]
	st := &unix.Stat_t{Mode: kind | it.Mode, Size: it.Size, Nlink: 1}
	if it.at != "" {
		st.Ino = it.Inode
	}
	return st
}

// object describes an item to a Judge.
func (c *contents) object(path string, it *item) hostfs.Object {
	return hostfs.Object{Path: path, Stat: it.stat(), Head: func() (head []byte) {
		if it.Kind == File {
			head, _ = c.read(it, spec.HeadBytes)
		}
		return head
	}}
}

// isSecret reports whether it, at path, is a credential by today's rules.
func (c *contents) isSecret(path string, it *item) bool {
	o := c.object(path, it)
	return it.Kind != Absent && it.Kind != Dir && (it.Lost == Credential || c.secret(c.Rules, path, o.Stat, o.Head))
}
