package jsonrpc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// MaxLineBytes is the limit of ACP's TypeScript SDK too, and far above the
// parameters that the shim takes, so that a call which is merely too large is
// refused with its id. A longer line is answered with an error and skipped,
// without being held in memory.
const MaxLineBytes = 32 << 20

// Reader is the reading side of a connection.
type Reader struct{ lines *bufio.Reader }

// NewReader reads lines from r.
func NewReader(r io.Reader) *Reader { return &Reader{bufio.NewReaderSize(r, 64<<10)} }

// next returns the entries of one line. The last line comes with the error that ended it.
// It works on bytes, so a character that two reads split is whole before anything decodes it.
func (r *Reader) next(parse func(line []byte) ([]entry, bool)) (entries []entry, batch bool, err error) {
	var line []byte
	size := 0
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = r.lines.ReadSlice('\n')
		if size += len(part); size <= MaxLineBytes {
			line = append(line, part...)
		} else {
			line = nil
		}
	}
	if size > MaxLineBytes {
		return []entry{faulty(nil, InvalidRequest, fmt.Sprintf("Invalid Request: the line is over the limit of %d bytes", MaxLineBytes))}, false, err
	}
	entries, batch = parse(line)
	return entries, batch, err
}

// WriteLine writes one message that is already encoded.
func (c *Conn) WriteLine(line Raw) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.w.Write(append(line, '\n'))
	return err
}
