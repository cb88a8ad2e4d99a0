package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	magic, magic1 = "realm-checkpoints 2\n", "realm-checkpoints 1\n"
	// headerBytes holds three lengths and two checksums. A header starts at a
	// multiple of its size, so it never spans two disk sectors and cannot be torn.
	headerBytes = 32
	// A row of format 2 ends with the stored size and the encoding. The top bit
	// of a segment's number of rows says so, and so one pack can hold both kinds.
	rowBytes, rowBytes1 = len(Hash{}) + 24, len(Hash{}) + 16
	wideRows            = 1 << 63
)

var order = binary.LittleEndian

func aligned(offset int64) int64 { return (offset + headerBytes - 1) &^ (headerBytes - 1) }

// begin starts a new segment after the one that ends at end.
func (s *Store) begin(end int64) {
	s.committed, s.flushed, s.buffer, s.pending = end, aligned(end)+headerBytes, nil, nil
}

// Commit makes all content so far durable, together with note. If it fails,
// that content is forgotten.
func (s *Store) Commit(note []byte) error {
	err := s.seal(note)
	if err != nil {
		s.Abandon()
	}
	return err
}

func (s *Store) seal(note []byte) error {
	start := aligned(s.committed)
	dataBytes, tail := s.flushed+int64(len(s.buffer))-start-headerBytes, len(s.buffer)
	for _, h := range s.pending {
		at := s.objects[h]
		s.buffer = order.AppendUint64(order.AppendUint64(append(s.buffer, h[:]...), uint64(at.offset)), uint64(at.size))
		s.buffer = order.AppendUint32(order.AppendUint32(s.buffer, at.stored), uint32(at.encoding))
	}
	s.buffer = append(s.buffer, note...)
	var header []byte
	for _, n := range []uint64{uint64(dataBytes), uint64(len(s.pending)) | wideRows, uint64(len(note))} {
		header = order.AppendUint64(header, n)
	}
	header = order.AppendUint32(header, crc32.ChecksumIEEE(s.buffer[tail:]))
	header = order.AppendUint32(header, crc32.ChecksumIEEE(header))

	sync := func() error { return unix.Fdatasync(int(s.pack.Fd())) }
	// The header comes last, so a segment that has one is whole.
	head := func() error {
		_, err := s.pack.WriteAt(header, start)
		return err
	}
	if err := s.each(s.syncLarge, s.name, s.flush, sync, head, sync); err != nil {
		return err
	}
	s.begin(s.flushed)
	return nil
}

// name writes the first line of a new pack, or of one of format 1, where only
// a digit changes. A new pack's name has to last as well.
func (s *Store) name() error {
	if s.named {
		return nil
	}
	if _, err := s.pack.WriteAt([]byte(magic), 0); err != nil {
		return err
	}
	err := syncPaths(s.dir)
	s.named = err == nil
	return err
}

func (s *Store) each(steps ...func() error) error {
	for _, step := range steps {
		if err := s.step(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Abandon forgets what was not committed, and gives its room back.
func (s *Store) Abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending) == 0 && len(s.buffer) == 0 {
		return
	}
	for _, h := range s.pending {
		if s.objects[h].offset == 0 {
			_ = os.Remove(s.path("large", h.String()))
		}
		s.bytes -= s.objects[h].room()
		delete(s.objects, h)
	}
	// If this fails, the next segment is written over the remains.
	_ = s.pack.Truncate(s.committed)
	s.begin(s.committed)
}

func (s *Store) load() (notes [][]byte, err error) {
	info, err := s.pack.Stat()
	if err != nil {
		return nil, err
	}
	header := make([]byte, headerBytes)
	end := int64(len(magic))
	_, _ = s.pack.ReadAt(header, 0)
	switch first := string(header[:end]); {
	case first == magic, first == magic1:
		s.named = first == magic
	case [headerBytes]byte(header) != [headerBytes]byte{}:
		return nil, errors.New("not a store of format 1 or 2; a newer Realm may have written it")
	}
	for start := aligned(end); start+headerBytes <= info.Size(); start = aligned(end) {
		if _, err := s.pack.ReadAt(header, start); err != nil {
			return nil, err
		}
		if [headerBytes]byte(header) == [headerBytes]byte{} {
			break
		}
		// Not what a crash leaves, so cutting here could throw good segments away.
		damaged := fmt.Errorf("the segment at byte %d is damaged", start)
		rows, width := order.Uint64(header[8:]), rowBytes1
		if rows&wideRows != 0 {
			rows, width = rows&^wideRows, rowBytes
		}
		tableAt, tableBytes := start+headerBytes+int64(order.Uint64(header)), int64(rows)*int64(width)
		end = tableAt + tableBytes + int64(order.Uint64(header[16:]))
		if crc32.ChecksumIEEE(header[:28]) != order.Uint32(header[28:]) || end > info.Size() {
			return nil, damaged
		}
		tail := make([]byte, end-tableAt)
		if _, err := s.pack.ReadAt(tail, tableAt); err != nil {
			return nil, err
		}
		if crc32.ChecksumIEEE(tail) != order.Uint32(header[24:]) {
			return nil, damaged
		}
		for row := range slices.Chunk(tail[:tableBytes], width) {
			at := place{offset: int64(order.Uint64(row[32:])), size: int64(order.Uint64(row[40:]))}
			if width == rowBytes {
				at.stored, at.encoding = order.Uint32(row[48:]), encoding(order.Uint32(row[52:]))
			}
			s.add(Hash(row), at)
		}
		if note := tail[tableBytes:]; len(note) > 0 {
			if notes = append(notes, bytes.Clone(note)); len(notes) == 1 {
				s.firstBytes = s.bytes
			}
		}
	}
	if s.begin(end); end >= info.Size() {
		return notes, nil
	}
	return notes, s.pack.Truncate(end)
}

// Rewrite replaces the store with one commit that holds only note and live,
// which Reach has filled.
func (s *Store) Rewrite(live []Hash, note []byte) error {
	pack, err := os.OpenFile(s.path("pack.new"), os.O_RDWR|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	next := &Store{dir: s.dir, step: s.step, pack: pack, objects: map[Hash]place{}}
	next.begin(int64(len(magic)))
	slices.SortFunc(live, func(a, b Hash) int { return cmp.Compare(s.objects[a].offset, s.objects[b].offset) })
	err = s.each(
		func() error { return next.fill(s, live) },
		func() error { return next.seal(note) },
		func() error { return os.Rename(pack.Name(), s.path("pack")) },
	)
	if err != nil {
		pack.Close()
		_ = os.Remove(pack.Name())
		return err
	}
	s.pack.Close()
	s.mu.Lock()
	s.pack, s.objects, s.bytes, s.named = pack, next.objects, next.bytes, true
	s.mu.Unlock()
	s.begin(next.committed)
	// The old pack must be gone for good before the files that it names are.
	if err := syncPaths(s.dir); err != nil {
		return err
	}
	s.removeStrays()
	return nil
}

func (s *Store) fill(from *Store, live []Hash) error {
	for _, h := range live {
		at := from.objects[h]
		if at.offset == 0 {
			s.add(h, at)
			continue
		}
		data, err := from.stored(at)
		if err != nil {
			return err
		}
		if err := s.append(h, data, at); err != nil {
			return err
		}
	}
	return nil
}
