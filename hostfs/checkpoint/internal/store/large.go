package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/restic/chunker"
	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint/internal/sparse"
)

// Chunks end where the content says, so an insertion leaves the others as they were.
const (
	minChunkBytes, averageChunkBits, maxChunkBytes = 64 << 10, 17, 1 << 20
	// polynomial is irreducible, as the chunker needs. With another, no new
	// chunk would match a stored one.
	polynomial = chunker.Pol(0x3DA3358B4DC173)
	// linkBytes is one item of a list of chunks: a hash, zero for a hole, and a size.
	linkBytes = len(Hash{}) + 8
)

// PutFile adds a file's first size bytes. The hash is that of what was stored,
// so it holds even if from is being written.
func (s *Store) PutFile(ctx context.Context, from *os.File, size int64) (Hash, error) {
	if size < LargeBytes {
		data := make([]byte, size)
		n, err := from.ReadAt(data, 0)
		if err != nil && !errors.Is(err, io.EOF) {
			return Hash{}, err
		}
		return s.Put(data[:n])
	}
	if err := s.step(); err != nil {
		return Hash{}, err
	}
	if h, cloned, err := s.putClone(from); cloned {
		return h, err
	}
	return s.putChunks(ctx, from, size)
}

// putClone keeps a reflink, which shares more with the workspace than chunks could.
func (s *Store) putClone(from *os.File) (h Hash, cloned bool, err error) {
	to, err := os.CreateTemp(s.path("large"), "new-")
	if err != nil {
		return h, false, err
	}
	defer to.Close()
	defer os.Remove(to.Name())
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) != nil {
		return h, false, nil
	}
	if h, err = Digest(to); err != nil {
		return h, true, err
	}
	size, err := to.Seek(0, io.SeekCurrent)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.objects[h]; !ok && err == nil {
		if err = os.Rename(to.Name(), s.path("large", h.String())); err == nil {
			s.add(h, place{size: size})
		}
	}
	return h, true, err
}

func (s *Store) putChunks(ctx context.Context, from *os.File, size int64) (Hash, error) {
	var list []byte
	var total int64
	whole, buffer := sha256.New(), make([]byte, maxChunkBytes)
	link := func(h Hash, size int64) {
		list, total = order.AppendUint64(append(list, h[:]...), uint64(size)), total+size
	}
	for extent := range sparse.Extents(from, size) {
		if extent.Hole {
			link(Hash{}, extent.Size)
			_ = writeZeros(whole, extent.Size)
			continue
		}
		chunks := chunker.New(io.NewSectionReader(from, extent.Offset, extent.Size), polynomial,
			chunker.WithBoundaries(minChunkBytes, maxChunkBytes), chunker.WithAverageBits(averageChunkBits), chunker.WithBuffer(make([]byte, min(extent.Size, LargeBytes))))
		for {
			chunk, err := chunks.Next(buffer)
			if errors.Is(err, io.EOF) {
				break
			} else if err = errors.Join(err, ctx.Err()); err != nil {
				return Hash{}, err
			}
			h, err := s.Put(chunk.Data)
			if err != nil {
				return Hash{}, err
			}
			whole.Write(chunk.Data)
			link(h, int64(len(chunk.Data)))
		}
	}
	// A file of one chunk has that chunk's name, and so gets no list.
	h := Hash(whole.Sum(nil))
	return h, s.append(h, order.AppendUint32(list, crc32.ChecksumIEEE(list)), place{size: total, encoding: chunked})
}

func writeZeros(to io.Writer, size int64) error {
	for zeros := make([]byte, min(size, 64<<10)); size > 0; size -= int64(len(zeros)) {
		if _, err := to.Write(zeros[:min(size, int64(len(zeros)))]); err != nil {
			return err
		}
	}
	return nil
}

// links returns the list of chunks of h, or nothing if it is not chunked.
func (s *Store) links(h Hash) ([]byte, error) {
	at, _ := s.find(h)
	if at.encoding != chunked {
		return nil, nil
	}
	list, err := s.stored(at)
	end := len(list) - 4
	if err != nil || end%linkBytes != 0 || crc32.ChecksumIEEE(list[:end]) != order.Uint32(list[end:]) {
		return nil, errors.Join(errDamaged(h), err)
	}
	return list[:end], nil
}

// eachChunk passes nil for a hole.
func (s *Store) eachChunk(h Hash, do func(data []byte, size int64) error) error {
	list, err := s.links(h)
	for link := range slices.Chunk(list, linkBytes) {
		var data []byte
		if chunk := Hash(link); chunk != (Hash{}) && err == nil {
			data, err = s.Read(chunk)
		}
		if err == nil {
			err = do(data, int64(order.Uint64(link[len(Hash{}):])))
		}
	}
	return err
}

// Reach adds h and its chunks to live, if they are here, and returns the room
// taken by those that were not in it.
func (s *Store) Reach(h Hash, live map[Hash]bool) (room int64, err error) {
	at, ok := s.find(h)
	if !ok || live[h] {
		return 0, nil
	}
	live[h], room = true, at.room()
	list, err := s.links(h)
	for link := range slices.Chunk(list, linkBytes) {
		if at, ok := s.find(Hash(link)); ok && !live[Hash(link)] {
			live[Hash(link)], room = true, room+at.room()
		}
	}
	return room, err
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

// removeStrays removes what a crash or a Rewrite left without a mention in the
// pack. What it cannot remove only takes up room, until the next time.
func (s *Store) removeStrays() {
	_ = os.Remove(s.path("pack.new"))
	files, _ := os.ReadDir(s.path("large"))
	for _, f := range files {
		var h Hash
		if h.UnmarshalText([]byte(f.Name())) != nil || !s.Has(h) {
			_ = os.Remove(s.path("large", f.Name()))
		}
	}
}
