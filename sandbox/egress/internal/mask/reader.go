package mask

import (
	"errors"
	"io"
)

// shownAtMost is how much of a secret's start can pass before the rest arrives
// and is hidden. Holding back even one byte would stall every conversation
// whose message happened to end in it.
const shownAtMost = 3

type reader struct {
	set    *Set
	source io.Reader
	// Of buf, [next:ready] is to be read, and [begun:filled] may be the start of
	// a spelling. The two overlap by up to shownAtMost.
	buf                        []byte
	next, ready, begun, filled int
	err                        error
}

// Reader hides the set in a stream, however that is cut into reads. It passes
// each read on at once, less an end that looks like the start of a secret.
func (s *Set) Reader(source io.Reader) io.Reader {
	if s.Empty() {
		return source
	}
	return &reader{set: s, source: source, buf: make([]byte, 32<<10+len(s.spellings[0]))}
}

func (r *reader) Read(b []byte) (int, error) {
	for r.next == r.ready {
		if r.err != nil {
			return 0, r.err
		}
		r.fill()
	}
	n := copy(b, r.buf[r.next:r.ready])
	r.next += n
	return n, nil
}

func (r *reader) fill() {
	kept := copy(r.buf, r.buf[r.begun:r.filled])
	r.next -= r.begun
	var n int
	n, r.err = r.source.Read(r.buf[kept:])
	r.filled = kept + n
	r.set.Hide(r.buf[:r.filled])
	r.begun, r.ready = r.filled-r.set.begun(r.buf[:r.filled]), r.filled
	if r.filled-r.begun > shownAtMost && !errors.Is(r.err, io.EOF) {
		r.ready = max(r.begun, r.next)
	}
}
