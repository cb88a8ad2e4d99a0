// Package store keeps content by its SHA-256, with a journal of notes, so that
// a crash at any point leaves either all of a commit or none. It trusts its
// folder, which has one user at a time. docs/checkpoints.md gives the format.
package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// LargeBytes is the size from which content has a file of its own, which can
// be a reflink. A file for each small one would cost as much as copying the tree.
const LargeBytes = 256 << 10

// Hash names content.
type Hash [sha256.Size]byte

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

// place is where content lies in the pack. Large content has offset 0.
type place struct{ offset, size int64 }

// Store allows Has, Put, PutFile and reads from many goroutines. Commit,
// Rewrite and Close each need it to themselves.
type Store struct {
	dir string
	// step runs before each change to the disk, and may fail it.
	step func() error

	mu      sync.Mutex
	pack    *os.File
	objects map[Hash]place
	// bytes is the size of all content, and firstBytes of that up to the first note.
	bytes, firstBytes int64
	// committed is the end of the last whole segment, and flushed where buffer belongs.
	committed, flushed int64
	buffer             []byte
	pending            []Hash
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
	if s.pack, err = os.OpenFile(s.path("pack"), os.O_RDWR|unix.O_NOFOLLOW, 0); errors.Is(err, fs.ErrNotExist) {
		return s, nil, s.Rewrite(nil, nil)
	} else if err != nil {
		return nil, nil, err
	}
	notes, err := s.load()
	if err != nil {
		s.pack.Close()
		return nil, nil, fmt.Errorf("%s: %w", s.path("pack"), err)
	}
	s.sweep()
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

// Bytes returns the size of all content.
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

// FirstBytes returns the size of the content that the oldest commit, or the
// last Rewrite, held when the store was opened.
func (s *Store) FirstBytes() int64 { return s.firstBytes }

// Size returns the size of the content named h, and whether it is here.
func (s *Store) Size(h Hash) (int64, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, ok := s.objects[h]
	return at.size, ok
}

// Has reports whether the content named h is here.
func (s *Store) Has(h Hash) bool {
	_, ok := s.Size(h)
	return ok
}

// Put adds data to the pack. It lasts only if a Commit follows.
func (s *Store) Put(data []byte) (Hash, error) {
	h := Hash(sha256.Sum256(data))
	s.mu.Lock()
	defer s.mu.Unlock()
	return h, s.append(h, data)
}

func (s *Store) append(h Hash, data []byte) error {
	if _, ok := s.objects[h]; ok {
		return nil
	}
	if len(s.buffer) >= 1<<20 {
		if err := s.flush(); err != nil {
			return err
		}
	}
	s.add(h, place{s.flushed + int64(len(s.buffer)), int64(len(data))})
	s.buffer = append(s.buffer, data...)
	return nil
}

func (s *Store) add(h Hash, at place) {
	s.objects[h], s.pending = at, append(s.pending, h)
	s.bytes += at.size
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

// Read returns the content named h, having checked it.
func (s *Store) Read(h Hash) (data []byte, err error) {
	s.mu.Lock()
	at, ok := s.objects[h]
	buffered := at.offset >= s.flushed
	if buffered {
		data = append(data, s.buffer[at.offset-s.flushed:][:at.size]...)
	}
	s.mu.Unlock()
	switch {
	case !ok:
		return nil, errDamaged(h)
	case at.offset == 0:
		data, err = os.ReadFile(s.path("large", h.String()))
	case !buffered:
		data = make([]byte, at.size)
		_, err = s.pack.ReadAt(data, at.offset)
	}
	if err == nil && sha256.Sum256(data) != h {
		err = errDamaged(h)
	}
	return data, err
}

// CopyTo writes the content named h, having checked it, to the empty file to.
func (s *Store) CopyTo(to *os.File, h Hash) error {
	s.mu.Lock()
	at, ok := s.objects[h]
	s.mu.Unlock()
	if !ok || at.offset != 0 {
		data, err := s.Read(h)
		if err == nil {
			_, err = to.Write(data)
		}
		return err
	}
	from, err := os.Open(s.path("large", h.String()))
	if err != nil {
		return err
	}
	defer from.Close()
	var sink io.Writer = to
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		sink = io.Discard
	}
	got, _, err := digest(sink, from)
	if err == nil && got != h {
		err = errDamaged(h)
	}
	return err
}

func errDamaged(h Hash) error { return fmt.Errorf("the stored content %s is missing or damaged", h) }
