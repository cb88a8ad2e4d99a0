package gitdir

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
)

// maxTableBytes is the most that a block's 24-bit length can say.
const maxTableBytes = 1<<24 - 1

// NextReftable makes the table that sets refs on top of a git folder's stack,
// and the tables.list that names it. The zero Ref deletes one.
func NextReftable(dir Folder, refs map[string]Ref) (name string, table []byte, list string, err error) {
	text, err := Read(dir, "reftable/tables.list", 1<<20)
	tables := strings.Fields(string(text))
	if err != nil || len(tables) == 0 || strings.Contains(tables[len(tables)-1], "/") {
		return "", nil, "", fmt.Errorf("reftable/tables.list: %w", errReftable)
	}
	// The newest table's header gives the version, the hash and the last update's number.
	header, err := reftableHeader(dir, "reftable/"+tables[len(tables)-1])
	if err != nil {
		return "", nil, "", err
	}
	order := binary.BigEndian
	update := order.Uint64(header[16:]) + 1
	order.PutUint64(header[8:], update)
	order.PutUint64(header[16:], update)

	block := []byte{'r', 0, 0, 0}
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		kind, value := 0, []byte(refs[name].ID)
		if target := refs[name].Target; target != "" {
			kind, value = 3, append(appendVarint(nil, len(target)), target...)
		} else if len(value) > 0 {
			kind = 1
		}
		// No prefix is shared, and the update is the table's first.
		block = append(append(append(appendVarint(append(block, 0), len(name)<<3|kind), name...), 0), value...)
	}
	// The one restart point is the first record.
	block = append(block, 0, 0, byte(len(header)+4), 0, 1)
	size := len(header) + len(block)
	if size > maxTableBytes {
		return "", nil, "", fmt.Errorf("%d refs are too many for one table", len(refs))
	}
	put24 := func(b []byte, n int) { copy(b, order.AppendUint32(nil, uint32(n))[1:]) }
	put24(block[1:], size)
	put24(header[5:], max(size, 4096))
	// The footer has the header again, and five offsets of sections that are not there.
	footer := slices.Concat(header, make([]byte, 5*8))
	var random [4]byte
	_, _ = rand.Read(random[:])
	name = fmt.Sprintf("0x%012x-0x%012x-%x.ref", update, update, random)
	return name, slices.Concat(header, block, order.AppendUint32(footer, crc32.ChecksumIEEE(footer))), strings.Join(append(tables, name), "\n") + "\n", nil
}

func reftableHeader(dir Folder, name string) ([]byte, error) {
	f, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	header := make([]byte, 28)
	if _, err := io.ReadFull(f, header); err != nil || string(header[:4]) != "REFT" || header[4] != 1 && header[4] != 2 {
		return nil, fmt.Errorf("%s: %w", name, errReftable)
	}
	return header[:20+4*int(header[4])], nil
}

// appendVarint writes git's own form, in which each further byte adds one.
func appendVarint(b []byte, n int) []byte {
	digits := []byte{byte(n & 0x7f)}
	for n >>= 7; n > 0; n >>= 7 {
		n--
		digits = append(digits, 0x80|byte(n&0x7f))
	}
	slices.Reverse(digits)
	return append(b, digits...)
}
