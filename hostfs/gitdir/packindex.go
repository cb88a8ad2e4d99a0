package gitdir

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"sort"
)

// maxListedBytes bounds the hashes of one index that are read at once: about
// twenty million objects.
const maxListedBytes = 512 << 20

var errPackIndex = errors.New("not a valid pack index")

// packIndex is an open .idx or multi-pack-index file; see gitformat-pack(5).
type packIndex struct {
	file            *os.File
	count, hashSize int
	// The hashes are in order, stride bytes apart, from the offset hashes on.
	hashes, stride int
}

// openPackIndex finds the hash's size from the file's own, which fits only one.
func openPackIndex(f *os.File) (*packIndex, error) {
	const fanout = 256 * 4
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	head := readAt(f, 0, 8+fanout)
	for _, h := range hashSizes {
		c, size := cursor{rest: head}, int(info.Size())
		if bytes.HasPrefix(head, []byte("\xfftOc\x00\x00\x00\x02")) {
			c.take(8 + fanout - 4)
			count := c.number(4)
			// What is left over holds the offsets that need 64 bits.
			if spare := size - (8 + fanout + count*(h+8) + 2*h); spare >= 0 && spare <= 8*count {
				return &packIndex{f, count, h, 8 + fanout, h}, nil
			}
			continue
		}
		c.take(fanout - 4)
		if count := c.number(4); size == fanout+count*(h+4)+2*h {
			return &packIndex{f, count, h, fanout + 4, h + 4}, nil
		}
	}
	return nil, errPackIndex
}

// openMultiPackIndex gives an index that can be listed, but has no offsets.
func openMultiPackIndex(f *os.File) (*packIndex, error) {
	c := cursor{rest: readAt(f, 0, 12+256*12)}
	x := &packIndex{file: f, hashSize: sha1.Size}
	magic := string(c.take(4))
	if c.take(1); c.number(1) == 2 {
		x.hashSize = sha256.Size
	}
	chunks, starts := c.number(1), map[string]int{}
	for c.take(5); chunks > 0; chunks-- {
		kind, start := string(c.take(4)), c.number(8)
		if _, twice := starts[kind]; twice || start < 0 {
			return nil, errPackIndex
		}
		starts[kind] = start
	}
	last := cursor{rest: readAt(f, starts["OIDF"]+255*4, 4)}
	x.count, x.hashes, x.stride = last.number(4), starts["OIDL"], x.hashSize
	if magic != "MIDX" || c.bad || last.bad || x.hashes == 0 || starts["OIDF"] == 0 {
		return nil, errPackIndex
	}
	return x, nil
}

// readAt returns fewer bytes where the file ends or cannot be read.
func readAt(f io.ReaderAt, offset, size int) []byte {
	data := make([]byte, size)
	n, _ := f.ReadAt(data, int64(offset))
	return data[:n]
}

// each calls visit with every hash, which is valid only during the call.
func (x *packIndex) each(visit func(id []byte)) error {
	const batch = 4096
	if x.count*x.stride > maxListedBytes {
		return errors.New("the pack index lists too many objects")
	}
	for done := 0; done < x.count; done += batch {
		size := min(batch, x.count-done) * x.stride
		data := readAt(x.file, x.hashes+done*x.stride, size)
		if len(data) < size {
			return errPackIndex
		}
		for ; len(data) > 0; data = data[x.stride:] {
			visit(data[:x.hashSize])
		}
	}
	return nil
}

// find returns where an object starts in the pack.
func (x *packIndex) find(id ID) (offset int, found bool) {
	if len(id) != x.hashSize {
		return 0, false
	}
	i, found := sort.Find(x.count, func(i int) int {
		return bytes.Compare([]byte(id), readAt(x.file, x.hashes+i*x.stride, x.hashSize))
	})
	number := func(at, size int) int { return (&cursor{rest: readAt(x.file, at, size)}).number(size) }
	switch offsets := x.hashes + x.count*(x.hashSize+4); {
	case !found:
	case x.stride > x.hashSize:
		offset = number(x.hashes+i*x.stride-4, 4)
	default:
		if offset = number(offsets+4*i, 4); offset >= 1<<31 {
			offset = number(offsets+4*x.count+8*(offset-1<<31), 8)
		}
	}
	return offset, found
}
