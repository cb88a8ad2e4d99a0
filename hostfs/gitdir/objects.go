package gitdir

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Limits on what a forged object store can cost.
const (
	// maxObjectBytes is for where only commits, tags and trees are read.
	maxObjectBytes = 4 << 20
	maxPacks       = 1024
	// maxDeltas is the longest chain that git makes.
	maxDeltas = 4095
	// maxWork is the bytes that may be read, inflated or patched for one question.
	maxWork = 512 << 20
	// maxBaseBytes bounds the cache of objects that deltas build on.
	maxBaseBytes = 32 << 20
)

// objects reads a repository's own store, and none that it borrows from.
type objects struct {
	dir       Folder
	packs     []pack
	work      int
	maxBytes  int
	bases     map[packPlace]object
	baseBytes int
	buffer    *bufio.Reader
	inflater  io.Reader
}

type pack struct {
	*packIndex
	data *os.File
}

type packPlace struct {
	data   *os.File
	offset int
}

// object has no kind if it could not be read.
type object struct {
	kind    string
	content []byte
}

func openObjects(dir Folder) *objects {
	o := &objects{dir: dir, maxBytes: maxObjectBytes, bases: map[packPlace]object{}, buffer: bufio.NewReaderSize(nil, 1024)}
	for _, name := range dir.List("objects/pack") {
		if stem, ok := strings.CutSuffix("objects/pack/"+name, ".idx"); ok && len(o.packs) < maxPacks {
			o.addPack(stem)
		}
	}
	return o
}

func (o *objects) addPack(stem string) {
	f, err := o.dir.Open(stem + ".idx")
	if err != nil {
		return
	}
	if index, err := openPackIndex(f); err == nil {
		if data, err := o.dir.Open(stem + ".pack"); err == nil {
			o.packs = append(o.packs, pack{index, data})
			return
		}
	}
	f.Close()
}

func (o *objects) close() {
	for _, p := range o.packs {
		p.file.Close()
		p.data.Close()
	}
}

// LooseName is where a git folder keeps an object that is in no pack.
func LooseName(id ID) string { return "objects/" + id[:1].String() + "/" + id[1:].String() }

// HasObject returns a test for the objects in a git folder's own store. done must follow.
func HasObject(dir Folder) (has func(ID) bool, done func()) {
	o := openObjects(dir)
	return o.has, o.close
}

// has reports whether the store claims to hold an object.
func (o *objects) has(id ID) bool {
	for _, p := range o.packs {
		if _, found := p.find(id); found {
			return true
		}
	}
	f, err := o.dir.Open(LooseName(id))
	if err == nil {
		f.Close()
	}
	return err == nil
}

// read returns an object only if it is what id says.
func (o *objects) read(id ID) object {
	if !slices.Contains(hashSizes, len(id)) || !o.afford(64*len(o.packs)) {
		return object{}
	}
	for _, p := range o.packs {
		if offset, found := p.find(id); found {
			if got := o.packed(p, offset, maxDeltas); hashObject(got.kind, got.content, len(id)) == id {
				return got
			}
		}
	}
	if got := o.loose(id); hashObject(got.kind, got.content, len(id)) == id {
		return got
	}
	return object{}
}

func (o *objects) afford(size int) bool {
	if size < 0 || size > o.maxBytes {
		return false
	}
	// A step costs something however small its object is.
	o.work += size + 512
	return o.work <= maxWork
}

// inflate returns at most size bytes of the stream at offset.
func (o *objects) inflate(f *os.File, offset, size int) []byte {
	// A stream can be any length and yield nothing.
	limit := 2*size + 1024
	o.buffer.Reset(io.NewSectionReader(f, int64(offset), int64(limit)))
	var err error
	if o.inflater == nil {
		o.inflater, err = zlib.NewReader(o.buffer)
	} else {
		err = o.inflater.(zlib.Resetter).Reset(o.buffer, nil)
	}
	if err != nil || !o.afford(size) {
		return nil
	}
	content := make([]byte, size)
	n, _ := io.ReadFull(o.inflater, content)
	return content[:n]
}

func (o *objects) loose(id ID) object {
	f, err := o.dir.Open(LooseName(id))
	if err != nil {
		return object{}
	}
	defer f.Close()
	header, _, _ := bytes.Cut(o.inflate(f, 0, 32), []byte{0})
	kind, digits, _ := strings.Cut(string(header), " ")
	size, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return object{}
	}
	_, content, _ := bytes.Cut(o.inflate(f, 0, len(header)+1+int(size)), []byte{0})
	return object{kind, content}
}

func (o *objects) packed(p pack, offset, deltas int) (got object) {
	const offsetDelta, hashDelta = 6, 7
	if base, ok := o.bases[packPlace{p.data, offset}]; ok {
		return base
	}
	header := readAt(p.data, offset, 64)
	// The type takes three bits out of the first byte of the size.
	packed, n := binary.Uvarint(header)
	if n <= 0 || deltas < 0 {
		return object{}
	}
	kind, size, c := packed>>4&7, int(packed>>7<<4|packed&15), cursor{rest: header[n:]}
	base := 0
	switch kind {
	case offsetDelta:
		base = offset - c.varint()
	case hashDelta:
		base, _ = p.find(ID(c.take(p.hashSize)))
	}
	got.content = o.inflate(p.data, offset+len(header)-len(c.rest), size)
	switch {
	case got.content == nil:
		return object{}
	case kind < offsetDelta:
		got.kind = [...]string{1: "commit", 2: "tree", 3: "blob", 4: "tag", 5: ""}[kind]
	default:
		got = o.patch(o.packed(p, base, deltas-1), got.content)
	}
	if o.baseBytes += len(got.content) + 128; o.baseBytes > maxBaseBytes {
		clear(o.bases)
		o.baseBytes = 0
	}
	o.bases[packPlace{p.data, offset}] = got
	return got
}

// patch applies a delta: two sizes, then orders to copy from base or to insert.
func (o *objects) patch(base object, delta []byte) object {
	_, n := binary.Uvarint(delta)
	size, m := binary.Uvarint(delta[max(n, 0):])
	if base.kind == "" || n <= 0 || m <= 0 || !o.afford(int(size)) {
		return object{}
	}
	content := make([]byte, 0, size)
	for c := (cursor{rest: delta[n+m:]}); len(c.rest) > 0; {
		order, from := c.number(1), &c
		length := order
		if order&0x80 != 0 {
			// Each of seven bits says that a byte follows: four of offset, three of length.
			fields := 0
			for i := range 7 {
				if order>>i&1 != 0 {
					fields |= c.number(1) << (8 * i)
				}
			}
			from = &cursor{rest: base.content}
			from.take(int(uint32(fields)))
			if length = fields >> 32; length == 0 {
				length = 1 << 16
			}
		}
		if content = append(content, from.take(length)...); from.bad || len(content) > int(size) {
			return object{}
		}
	}
	return object{base.kind, content}
}
