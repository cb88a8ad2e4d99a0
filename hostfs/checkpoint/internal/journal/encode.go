package journal

import (
	"encoding/binary"
	"errors"

	"realm/hostfs/checkpoint/internal/store"
)

// Encode returns the stored form of a step's changes.
func Encode(changes []Change) (b []byte) {
	for i := range changes {
		b = changes[i].encode(b)
	}
	return b
}

// Decode is the reverse of Encode.
func Decode(data []byte) (changes []Change, err error) {
	for d := (decoder{rest: data}); len(d.rest) > 0; {
		if changes = append(changes, d.change()); d.bad {
			return nil, errors.New("a stored step is malformed")
		}
	}
	return changes, nil
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

func (c *Change) encode(b []byte) []byte {
	b = binary.AppendVarint(appendText(appendText(append(b, byte(c.Flags)), c.Path), c.From), c.Order)
	return c.New.encode(c.Old.encode(b))
}

func (v *Version) encode(b []byte) []byte {
	if b = append(b, byte(v.Kind)); v.Kind == Absent {
		return b
	}
	for _, n := range [...]int64{int64(v.Lost), int64(v.Mode), int64(v.UID), int64(v.GID), int64(v.Inode), v.Size, v.Mtime} {
		b = binary.AppendVarint(b, n)
	}
	hash := ""
	if v.Hash != (store.Hash{}) {
		hash = string(v.Hash[:])
	}
	return appendText(appendText(appendText(b, hash), v.Kept), v.Text)
}

// decoder reads past the end as zeros, and remembers that it did.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) take(n int64) (b []byte) {
	if n < 0 || n > int64(len(d.rest)) {
		d.rest, d.bad = nil, true
		return []byte{0}
	}
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		size = -1
	}
	d.take(int64(size))
	return n
}

func (d *decoder) text() string { return string(d.take(d.number())) }

func (d *decoder) change() Change {
	return Change{Flags: Flags(d.take(1)[0]), Path: d.text(), From: d.text(), Order: d.number(), Old: d.version(), New: d.version()}
}

func (d *decoder) version() (v Version) {
	if v.Kind = Kind(d.take(1)[0]); v.Kind == Absent {
		return v
	}
	v.Lost, v.Mode, v.UID, v.GID = Kind(d.number()), uint32(d.number()), uint32(d.number()), uint32(d.number())
	v.Stamp = Stamp{uint64(d.number()), d.number(), d.number()}
	copy(v.Hash[:], d.take(d.number()))
	v.Kept, v.Text = d.text(), d.text()
	return v
}
