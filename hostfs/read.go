package hostfs

import (
	"bytes"
	"context"
	"io"
)

// Range chooses part of a file. The zero value is all of it.
type Range struct {
	// FirstLine and LastLine count from 1 and are inclusive.
	FirstLine, LastLine int64
	// MaxBytes cuts the chosen lines short.
	MaxBytes int64
}

// Reading describes the whole of a file that was read.
type Reading struct {
	Digest
	// Lines includes a last one that has no newline.
	Lines int64
	// Truncated says that MaxBytes left something out.
	Truncated bool
}

// Read copies part of a regular file to dst. It makes one pass, so the digest
// is that of the bytes which the part came from, and stops at the size that the
// file had when it was found, so that one which grows cannot keep it going.
func (p *Place) Read(ctx context.Context, dst io.Writer, part Range) (Reading, error) {
	f, err := p.Open()
	if err != nil {
		return Reading{}, err
	}
	defer f.Close()
	s := &selector{Range: part, dst: dst}
	digest, err := copyDigest(ctx, s, io.LimitReader(f, p.Stat.Size))
	if s.midLine {
		s.newlines++
	}
	return Reading{Digest: digest, Lines: s.newlines, Truncated: s.truncated}, failure(p.Path, err)
}

// selector passes on a Range of what is written to it.
type selector struct {
	Range
	dst                io.Writer
	newlines, passed   int64
	midLine, truncated bool
}

func (s *selector) Write(chunk []byte) (int, error) {
	if len(chunk) == 0 {
		return 0, nil
	}
	part := chunk
	if s.LastLine > 0 {
		part = part[:afterLines(part, s.LastLine-s.newlines)]
	}
	part = part[afterLines(part, s.FirstLine-1-s.newlines):]
	if room := s.MaxBytes - s.passed; s.MaxBytes > 0 && int64(len(part)) > room {
		part, s.truncated = part[:room], true
	}
	s.passed += int64(len(part))
	s.newlines += int64(bytes.Count(chunk, []byte("\n")))
	s.midLine = chunk[len(chunk)-1] != '\n'
	if len(part) == 0 {
		return len(chunk), nil
	}
	_, err := s.dst.Write(part)
	return len(chunk), err
}

// afterLines returns the offset past n newlines, or the end if there are fewer.
func afterLines(data []byte, n int64) (offset int) {
	for ; n > 0; n-- {
		at := bytes.IndexByte(data[offset:], '\n')
		if at < 0 {
			return len(data)
		}
		offset += at + 1
	}
	return offset
}
