package gitdir

import "bytes"

// cursor reads git's binary formats. A read past the end sets bad and returns
// zero values from then on, so a caller checks once for each record.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.rest) {
		c.rest, c.bad = nil, true
		return nil
	}
	taken := c.rest[:n:n]
	c.rest = c.rest[n:]
	return taken
}

// number reads a big-endian integer of size bytes.
func (c *cursor) number(size int) (value int) {
	for _, b := range c.take(size) {
		value = value<<8 | int(b)
	}
	return value
}

// until reads up to a byte, and skips that.
func (c *cursor) until(end byte) []byte {
	text := c.take(bytes.IndexByte(c.rest, end))
	c.take(1)
	return text
}

// varint reads git's own kind, in which each further byte also adds one.
func (c *cursor) varint() (value int) {
	for range 9 {
		b := c.number(1)
		if value |= b & 0x7f; b&0x80 == 0 {
			return value
		}
		value = (value + 1) << 7
	}
	c.take(-1)
	return 0
}
