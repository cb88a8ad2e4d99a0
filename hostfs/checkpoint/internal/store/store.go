// Package store keeps content by its SHA-256, with a journal of notes, so that
// a crash at any point leaves either all of a commit or none. It trusts its
// folder, which has one user at a time. docs/formats.md gives the format.
package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// LargeBytes is the size from which a file is cut into chunks, or reflinked.
const LargeBytes = 256 << 10

// Hash names content.
type Hash [sha256.Size]byte

// Sum returns the name that data has.
func Sum(data []byte) Hash { return sha256.Sum256(data) }

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText writes hex.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads hex.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != 2*len(h) {
		return errors.New("not a SHA-256")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// encoding is how content is stored. The values are stored too.
type encoding uint32

const (
	plain encoding = iota
	compressed
	// chunked content is a list of other objects, and of holes.
	chunked
)

// place is where content lies in the pack. A file of its own has offset 0.
type place struct {
	offset, size int64
	stored       uint32
	encoding     encoding
}

// room is what the content takes on the disk, less its chunks.
func (at place) room() int64 {
	if at.encoding == plain {
		return at.size
	}
	return int64(at.stored)
}

// Store allows Has, Put, PutFile and reads from many goroutines. Commit,
// Abandon, Rewrite and Close each need it to themselves, apart from Bytes.
type Store struct {
	dir string
	// step runs before each change to the disk, and may fail it.
	step func() error

	mu      sync.Mutex
	pack    *os.File
	objects map[Hash]place
	// bytes is the room that all content takes, and firstBytes that up to the first note.
	bytes, firstBytes int64
	// committed is the end of the last whole segment, and flushed where buffer belongs.
	committed, flushed int64
	buffer             []byte
	pending            []Hash
	// named says that the pack's first line gives this format. The first commit
	// sees to that, so that opening a store writes nothing.
	named bool
}

// Open reads the store in dir, making it if need be, and returns the notes of
// its commits. step may be nil.
func Open(dir string, step func() error) (*Store, [][]byte, error) {
	if step == nil {
		step = func() error { return nil }
	}
	s := &Store{dir: dir, step: step, objects: map[Hash]place{}}
	if err := os.MkdirAll(s.path("large"), 0o700); err != nil {
		return nil, nil, err
	}
	for _, folder := range []string{filepath.Dir(dir), dir, s.path("large")} {
		if info, err := os.Lstat(folder); err != nil || !info.IsDir() {
			return nil, nil, fmt.Errorf("%s is a link or a file, not a folder", folder)
		}
	}
	var err error
	if s.pack, err = os.OpenFile(s.path("pack"), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600); err != nil {
		return nil, nil, err
	}
	notes, err := s.load()
	if err != nil {
		s.pack.Close()
		return nil, nil, &fs.PathError{Op: "read", Path: s.path("pack"), Err: err}
	}
	s.removeStrays()
	return s, notes, nil
}

func (s *Store) path(parts ...string) string {
	return filepath.Join(append([]string{s.dir}, parts...)...)
}

// Close forgets what was not committed.
func (s *Store) Close() error {
	s.Abandon()
	return s.pack.Close()
}

// Bytes returns the room that all content takes.
func (s *Store) Bytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bytes
}

// Len returns the number of objects.
func (s *Store) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.objects)
}

// FirstBytes returns what Bytes was after the oldest commit, or the last
// Rewrite, when the store was opened.
func (s *Store) FirstBytes() int64 { return s.firstBytes }

func (s *Store) find(h Hash) (place, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, ok := s.objects[h]
	return at, ok
}

// Size returns the size of the content named h, and whether it is here.
func (s *Store) Size(h Hash) (int64, bool) {
	at, ok := s.find(h)
	return at.size, ok
}

// Has reports whether the content named h is here.
func (s *Store) Has(h Hash) bool {
	_, ok := s.find(h)
	return ok
}

// Put adds data to the pack. It lasts only if a Commit follows.
func (s *Store) Put(data []byte) (Hash, error) {
	h := Sum(data)
	if s.Has(h) {
		return h, nil
	}
	stored, how := compress(data)
	return h, s.append(h, stored, place{size: int64(len(data)), encoding: how})
}

func (s *Store) append(h Hash, stored []byte, at place) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.objects[h]; ok {
		return nil
	}
	if len(s.buffer) >= 1<<20 {
		if err := s.flush(); err != nil {
			return err
		}
	}
	at.offset, at.stored = s.flushed+int64(len(s.buffer)), uint32(len(stored))
	s.add(h, at)
	s.buffer = append(s.buffer, stored...)
	return nil
}

func (s *Store) add(h Hash, at place) {
	s.objects[h], s.pending = at, append(s.pending, h)
	s.bytes += at.room()
}

func (s *Store) flush() error {
	if err := s.step(); err != nil {
		return err
	}
	if _, err := s.pack.WriteAt(s.buffer, s.flushed); err != nil {
		return err
	}
	// Writing back now leaves the commit's sync little to wait for.
	_ = unix.SyncFileRange(int(s.pack.Fd()), s.flushed, int64(len(s.buffer)), unix.SYNC_FILE_RANGE_WRITE)
	s.flushed, s.buffer = s.flushed+int64(len(s.buffer)), s.buffer[:0]
	return nil
}

// stored returns what the pack holds at a place.
func (s *Store) stored(at place) ([]byte, error) {
	data := make([]byte, at.room())
	s.mu.Lock()
	buffered := at.offset >= s.flushed
	if buffered {
		copy(data, s.buffer[at.offset-s.flushed:])
	}
	s.mu.Unlock()
	if buffered {
		return data, nil
	}
	_, err := s.pack.ReadAt(data, at.offset)
	return data, err
}

func errDamaged(h Hash) error { return fmt.Errorf("the stored content %s is missing or damaged", h) }
