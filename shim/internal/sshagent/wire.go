package sshagent

import (
	"encoding/binary"
	"fmt"
	"io"
)

// The messages of RFC 9987 that pass, and the answers to them.
const (
	msgFailure    = 5
	msgSuccess    = 6
	msgList       = 11
	msgIdentities = 12
	msgSign       = 13
	msgExtension  = 27
)

// MaxMessageBytes bounds a message in either direction, as OpenSSH's agent does.
const MaxMessageBytes = 256 << 10

func readMessage(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size == 0 || size > MaxMessageBytes {
		return nil, fmt.Errorf("a message of %d bytes", size)
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

func writeMessage(w io.Writer, message []byte) error {
	_, err := w.Write(appendString(nil, message))
	return err
}

func appendString(b, s []byte) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(s))), s...)
}

// reader takes the types of RFC 4251 from a message. Once it has run short it
// returns zeros, so a caller reads every field and then asks done.
type reader struct {
	rest  []byte
	short bool
}

func (r *reader) take(n uint64) []byte {
	if r.short = r.short || n > uint64(len(r.rest)); r.short {
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) number(size uint64) (n uint64) {
	for _, b := range r.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *reader) bytes() []byte { return r.take(r.number(4)) }

func (r *reader) text() string { return string(r.bytes()) }

// done reports whether the fields were exactly the message.
func (r *reader) done() bool { return !r.short && len(r.rest) == 0 }
