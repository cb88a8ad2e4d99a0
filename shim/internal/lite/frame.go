// Package lite is the API on the wire, for the shim and for its clients: ttrpc's framing,
// and the messages of realm.proto generated without reflection. The ttrpc and protobuf
// libraries take a quarter of a short client's life to set themselves up, and a tenth of the
// shim's memory. The tests hold each side to the library's other side.
package lite

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

const (
	service = "realm.v1.Realm"
	// A header is a length and a stream's id, of 4 bytes each and high byte first,
	// a byte for the frame's type, and a byte of flags.
	headerBytes = 10
	maxMessage  = 4 << 20

	typeRequest, typeResponse, typeData = 1, 2, 3
	flagClosed, flagOpen, flagNoData    = 1, 2, 4
)

var errTooLarge = fmt.Errorf("a message is over ttrpc's limit of %d bytes", maxMessage)

// Message is any of the generated types.
type Message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
}

type frame struct {
	id          uint32
	kind, flags byte
	body        []byte
}

// readFrame passes over a body that is too large. With errTooLarge, the frame has only its header.
func readFrame(in io.Reader) (f frame, err error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return f, err
	}
	f = frame{id: binary.BigEndian.Uint32(header[4:]), kind: header[8], flags: header[9]}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxMessage {
		if _, err := io.CopyN(io.Discard, in, int64(size)); err != nil {
			return f, err
		}
		return f, errTooLarge
	}
	f.body = make([]byte, size)
	_, err = io.ReadFull(in, f.body)
	return f, err
}

func appendFrame(to []byte, id uint32, kind, flags byte, m Message) ([]byte, error) {
	size := m.SizeVT()
	if size > maxMessage {
		return nil, errTooLarge
	}
	to = slices.Grow(to, headerBytes+size)
	to = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(to, uint32(size)), id)
	return appendMessage(append(to, kind, flags), m)
}

func appendMessage(to []byte, m Message) ([]byte, error) {
	start, size := len(to), m.SizeVT()
	to = slices.Grow(to, size)[:start+size]
	_, err := m.MarshalToSizedBufferVT(to[start:])
	return to, err
}
