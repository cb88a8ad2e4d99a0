package checkpoint

import (
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint/internal/journal"
	"realm/hostfs/checkpoint/internal/store"
	"realm/hostfs/watch"
)

// file reads a regular file. indexOf is the git folder whose index it is, if any.
func (s *scan) file(dir int, path string, e Entry, old *node, byContent bool, indexOf string) *node {
	// O_NONBLOCK is for a FIFO that has taken the name meanwhile.
	fd, err := watch.Open(dir, e.Name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return s.failed(e.Name, err)
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		unix.Close(fd)
		return leftOut(e.Name, Special)
	}
	s.reads.Add(1)
	n := &node{Entry: e}
	if stamp := stampOf(&st); stamp.conclusive(s.began) {
		n.stamp = stamp
	}
	isIndex := indexOf != ""
	if st.Size >= store.LargeBytes && (!byContent && !isIndex || st.Size > maxReadBytes) {
		return s.large(os.NewFile(uintptr(fd), path), st.Size, n, old, byContent)
	}
	defer unix.Close(fd)
	buffer := buffers.Get().(*[store.LargeBytes]byte)
	defer buffers.Put(buffer)
	data, err := readAll(fd, slices.Grow(buffer[:0], int(st.Size))[:st.Size])
	switch {
	case err != nil:
		return s.failed(e.Name, err)
	case byContent && s.Rules.Credential(path, false, func() []byte { return data }).Denied:
		return leftOut(e.Name, Credential)
	case !s.fits(st.Size) && !s.store.Has(store.Sum(data)):
		return leftOut(e.Name, OverCap)
	}
	if n.Hash = s.putContent(data); old != nil && old.Hash == n.Hash {
		n.gist = old.gist
	} else if isIndex {
		copy(n.gist[:], journal.Gist(data, journal.Folder{Roots: s.roots, Path: indexOf}))
	}
	return n
}

func readAll(fd int, into []byte) ([]byte, error) {
	for at := 0; at < len(into); {
		n, err := unix.Read(fd, into[at:])
		if n <= 0 {
			return into[:at], err
		}
		at += n
	}
	return into, nil
}

func (s *scan) fits(size int64) bool {
	return !s.stores() || s.bytes()+s.copying.Load()+size <= s.Policy.MaxBytes
}

func (s *scan) large(f *os.File, size int64, n, old *node, byContent bool) *node {
	defer f.Close()
	if byContent && s.Rules.Credential(f.Name(), false, func() []byte { return journal.Head(f) }).Denied {
		return leftOut(n.Name, Credential)
	}
	// A file that was only touched need not be copied, and needs no room.
	if was, ok := s.store.Size(old.hash()); ok && was == size || !s.stores() {
		var err error
		if n.Hash, err = store.Digest(io.NewSectionReader(f, 0, size)); err != nil {
			return s.failed(n.Name, err)
		} else if n.Hash == old.hash() || !s.stores() {
			return n
		}
	}
	s.copying.Add(size)
	defer s.copying.Add(-size)
	if !s.fits(0) {
		return leftOut(n.Name, OverCap)
	}
	var err error
	if n.Hash, err = s.store.PutFile(s.ctx, f, size); err != nil {
		s.fail(err)
	}
	return n
}
