package store

import (
	"crypto/sha256"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// PutFile adds a large file's first size bytes, or all of it by reflink. The
// hash is that of the copy, so it holds even if from is being written.
func (s *Store) PutFile(from *os.File, size int64) (Hash, error) {
	if err := s.step(); err != nil {
		return Hash{}, err
	}
	to, err := os.CreateTemp(s.path("large"), "new-")
	if err != nil {
		return Hash{}, err
	}
	defer to.Close()
	defer os.Remove(to.Name())

	var h Hash
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		h, size, err = digest(io.Discard, to)
	} else {
		h, size, err = digest(to, io.NewSectionReader(from, 0, size))
	}
	if err != nil || s.Has(h) {
		return h, err
	}
	_ = unix.SyncFileRange(int(to.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.objects[h]; !ok {
		if err = os.Rename(to.Name(), s.path("large", h.String())); err == nil {
			s.add(h, place{size: size})
		}
	}
	return h, err
}

// Sum returns the name that data has.
func Sum(data []byte) Hash { return sha256.Sum256(data) }

// Matches reports whether r holds the content named h.
func Matches(r io.Reader, h Hash) bool {
	got, _, err := digest(io.Discard, r)
	return err == nil && got == h
}

func digest(to io.Writer, from io.Reader) (Hash, int64, error) {
	sum := sha256.New()
	n, err := io.CopyBuffer(to, io.TeeReader(from, sum), make([]byte, LargeBytes))
	return Hash(sum.Sum(nil)), n, err
}

// syncLarge makes the pending large files durable.
func (s *Store) syncLarge() error {
	var paths []string
	for _, h := range s.pending {
		if s.objects[h].offset == 0 {
			paths = append(paths, s.path("large", h.String()))
		}
	}
	switch {
	case len(paths) == 0:
		return nil
	case len(paths) > 64:
		// It also waits for everyone else's writes, so it pays only for many files.
		return unix.Syncfs(int(s.pack.Fd()))
	}
	return syncPaths(append(paths, s.path("large"))...)
}

func syncPaths(paths ...string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		err = f.Sync()
		f.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// sweep removes what a crash or a Rewrite left without a mention in the pack.
// What it cannot remove only takes up room, until the next time.
func (s *Store) sweep() {
	_ = os.Remove(s.path("pack.new"))
	files, _ := os.ReadDir(s.path("large"))
	for _, f := range files {
		var h Hash
		if h.UnmarshalText([]byte(f.Name())) != nil || !s.Has(h) {
			_ = os.Remove(s.path("large", f.Name()))
		}
	}
}
