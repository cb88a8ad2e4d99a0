package gitdir

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxIndexBytes holds about two million files.
	maxIndexBytes = 256 << 20
	// maxNameBytes is the kernel's longest path.
	maxNameBytes = 4096
	// maxChosen bounds what a forged index can make Staged keep.
	maxChosen = 50_000
	// maxExpandedBytes bounds the names of an index, which version 4 compresses.
	maxExpandedBytes = 1 << 30
)

var errIndex = errors.New("git's index is damaged, or of an unknown version")

// Entry is a file in the index, or with Mode 040000 a folder that a sparse
// index leaves out.
type Entry struct {
	// Name is valid only during the call that is given it.
	Name                                   []byte
	ID                                     ID
	Mode                                   uint32
	Stage                                  int
	SkipWorktree, IntentToAdd, AssumeValid bool
	// Mtime, in nanoseconds, and Size are the file's when git last saw it hold ID.
	Mtime int64
	Size  uint32
}

// Staged returns the blobs of those regular files in the index of own that want
// chooses; its argument is valid only during the call. Files in conflict, and
// those only intended to be added, are left out.
func Staged(own, _ Folder, want func(name []byte) bool) (map[string]ID, error) {
	data, err := Read(own, "index", maxIndexBytes)
	if err != nil {
		return nil, err
	}
	blobs := map[string]ID{}
	err = Entries(data, own, func(e Entry) {
		if e.Stage == 0 && isRegular(e.Mode) && !e.IntentToAdd && len(blobs) < maxChosen && want(e.Name) {
			blobs[string(e.Name)] = e.ID
		}
	})
	return blobs, err
}

func isRegular(mode uint32) bool { return mode>>12 == 0o10 }

// Gist hashes what an index stages, without the stat data and caches that git
// status refreshes.
func Gist(index []byte, own Folder) (gist [sha256.Size]byte, err error) {
	sum := sha256.New()
	err = Entries(index, own, func(e Entry) {
		fmt.Fprintf(sum, "%s\x00%s%o %d %t %t %t\n", e.Name, string(e.ID), e.Mode, e.Stage, e.SkipWorktree, e.IntentToAdd, e.AssumeValid)
	})
	if err == nil {
		sum.Sum(gist[:0])
	}
	return gist, err
}

// Entries calls each for the entries of an index in git's order, or for none if
// it is damaged. The shared part of a split index is read from own, which may
// otherwise be nil. The format is in gitformat-index(5).
func Entries(index []byte, own Folder, each func(Entry)) error {
	// The file does not name its hash, and with index.skipHash has no checksum
	// to try. But only one size makes every length in it add up.
	for _, size := range hashSizes {
		link, err := scanIndex(index, size, nil)
		switch {
		case err != nil:
			continue
		case len(link) >= size && strings.Trim(string(link[:size]), "\x00") != "":
			return splitEntries(index, own, ID(link[:size]), link[size:], each)
		}
		_, err = scanIndex(index, size, each)
		return err
	}
	return errIndex
}

// scanIndex reads one file, and returns its "link" extension. each may be nil.
func scanIndex(data []byte, hashSize int, each func(Entry)) (link []byte, err error) {
	const assumeValid, extended, nameMask, skipWorktree, intentToAdd = 0x8000, 0x4000, 0xfff, 0x4000, 0x2000
	c := cursor{rest: data}
	magic, version, count := string(c.take(4)), c.number(4), c.number(4)
	if magic != "DIRC" || version < 2 || version > 4 {
		return nil, errIndex
	}
	var name []byte
	for expanded := 0; count > 0; count-- {
		before := len(c.rest)
		c.take(8)
		mtime := int64(c.number(4))*1e9 + int64(c.number(4))
		c.take(8)
		mode := c.number(4)
		c.take(8)
		size := c.number(4)
		id, flags, more := c.take(hashSize), c.number(2), 0
		if flags&extended != 0 {
			more = c.number(2)
		}
		if version < 4 {
			name = c.until(0)
			c.take((len(c.rest) - before) & 7)
		} else if drop := c.varint(); drop >= 0 && drop <= len(name) {
			name = append(name[:len(name)-drop], c.until(0)...)
		} else {
			return nil, errIndex
		}
		if expanded += len(name); c.bad || flags&nameMask != min(len(name), nameMask) || expanded > maxExpandedBytes {
			return nil, errIndex
		}
		if each != nil {
			each(Entry{name, ID(id), uint32(mode), flags >> 12 & 3, more&skipWorktree != 0, more&intentToAdd != 0, flags&assumeValid != 0, mtime, uint32(size)})
		}
	}
	for len(c.rest) > hashSize {
		kind := string(c.take(4))
		body := c.take(c.number(4))
		if kind == "link" {
			link = body
		} else if kind != "sdir" && (kind[0] < 'A' || kind[0] > 'Z') {
			// Only an extension with a capital may be skipped.
			return nil, errIndex
		}
	}
	if len(c.rest) != hashSize {
		return nil, errIndex
	}
	return link, nil
}

// splitEntries applies a split index to its shared part. Its first entries,
// which have no names, replace those that one bitmap marks; the rest are new.
func splitEntries(index []byte, own Folder, base ID, bitmaps []byte, each func(Entry)) error {
	if own == nil {
		return errors.New("git's index is split, and its shared part is not at hand")
	}
	data, err := Read(own, "sharedindex."+base.String(), maxIndexBytes)
	if err != nil {
		return err
	}
	shared, err := collectEntries(data, len(base))
	if err != nil {
		return err
	}
	changes, err := collectEntries(index, len(base))
	if err != nil {
		return err
	}
	c := cursor{rest: bitmaps}
	deleted, replaced := readBitmap(&c, len(shared)), readBitmap(&c, len(shared))
	if c.bad && len(bitmaps) > 0 {
		return errIndex
	}
	kept := shared[:0]
	for i, e := range shared {
		if replaced[i] {
			if len(changes) == 0 {
				return errIndex
			}
			changes[0].Name = e.Name
			e, changes = changes[0], changes[1:]
		}
		if !deleted[i] {
			kept = append(kept, e)
		}
	}
	order := func(a, b Entry) int { return cmp.Or(bytes.Compare(a.Name, b.Name), a.Stage-b.Stage) }
	all := slices.Concat(changes, kept)
	slices.SortStableFunc(all, order)
	for _, e := range slices.CompactFunc(all, func(a, b Entry) bool { return order(a, b) == 0 }) {
		each(e)
	}
	return nil
}

func collectEntries(data []byte, hashSize int) (entries []Entry, err error) {
	room := maxIndexBytes
	_, err = scanIndex(data, hashSize, func(e Entry) {
		if room -= len(e.Name); room >= 0 {
			e.Name = bytes.Clone(e.Name)
			entries = append(entries, e)
		}
	})
	if room < 0 {
		return nil, errIndex
	}
	return entries, err
}

// readBitmap returns the first size bits of an EWAH bitmap. In that, a marker
// word gives a run of equal words and the number of literal ones that follow.
func readBitmap(c *cursor, size int) []bool {
	c.take(4)
	words := cursor{rest: c.take(8 * c.number(4))}
	c.take(4)
	bits := make([]bool, 0, size)
	for len(words.rest) > 0 && len(bits) < size {
		marker := uint64(words.number(8))
		for range min(64*int(uint32(marker>>1)), size-len(bits)) {
			bits = append(bits, marker&1 != 0)
		}
		for range min(int(marker>>33), len(words.rest)/8) {
			word := words.number(8)
			for bit := range min(64, size-len(bits)) {
				bits = append(bits, word>>bit&1 != 0)
			}
		}
	}
	return bits[:size]
}
