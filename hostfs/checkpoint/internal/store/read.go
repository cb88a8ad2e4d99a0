package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"

	"realm/hostfs/checkpoint/internal/sparse"
)

// Read returns the content named h, having checked it.
func (s *Store) Read(h Hash) ([]byte, error) {
	at, ok := s.find(h)
	if !ok {
		return nil, errDamaged(h)
	}
	if at.offset == 0 || at.encoding == chunked {
		whole := bytes.NewBuffer(make([]byte, 0, at.size))
		err := s.stream(whole, h)
		return whole.Bytes(), err
	}
	data, err := s.stored(at)
	if err != nil {
		return nil, err
	}
	if at.encoding == compressed {
		data, err = decoder().DecodeAll(data, make([]byte, 0, at.size))
	}
	if err != nil || Sum(data) != h {
		return nil, errDamaged(h)
	}
	return data, nil
}

// Head returns up to limit bytes from the start of the content named h, and
// reads little more than that.
func (s *Store) Head(h Hash, limit int) ([]byte, error) {
	head := make(headWriter, 0, limit)
	if err := s.stream(&head, h); err != nil && !errors.Is(err, io.ErrShortWrite) {
		return nil, err
	}
	return head, nil
}

type headWriter []byte

func (w *headWriter) Write(p []byte) (int, error) {
	n := min(len(p), cap(*w)-len(*w))
	if *w = append(*w, p[:n]...); n < len(p) {
		return n, io.ErrShortWrite
	}
	return n, nil
}

// CopyTo writes the content named h, having checked it, to the empty file to.
// Holes stay holes.
func (s *Store) CopyTo(to *os.File, h Hash) error {
	at, _ := s.find(h)
	switch {
	case at.encoding == chunked:
		var offset int64
		err := s.eachChunk(h, func(data []byte, size int64) error {
			_, err := to.WriteAt(data, offset)
			offset += size
			return err
		})
		return errors.Join(err, to.Truncate(offset))
	case at.offset == 0:
		if err := s.stream(io.Discard, h); err != nil {
			return err
		}
		from, err := os.Open(s.path("large", h.String()))
		if err != nil {
			return err
		}
		defer from.Close()
		_, err = sparse.Copy(to, from, at.size)
		return err
	}
	return s.stream(to, h)
}

func (s *Store) stream(to io.Writer, h Hash) error {
	switch at, ok := s.find(h); {
	case !ok:
		return errDamaged(h)
	case at.encoding == chunked:
		return s.eachChunk(h, func(data []byte, size int64) (err error) {
			if data == nil {
				return writeZeros(to, size)
			}
			_, err = to.Write(data)
			return err
		})
	case at.offset == 0:
		from, err := os.Open(s.path("large", h.String()))
		if err != nil {
			return err
		}
		defer from.Close()
		got, err := Digest(io.TeeReader(from, to))
		if err == nil && got != h {
			return errDamaged(h)
		}
		return err
	}
	data, err := s.Read(h)
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}

// Digest returns the name of what r holds.
func Digest(r io.Reader) (Hash, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, r)
	return Hash(sum.Sum(nil)), err
}
