package mask

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// MaxMessageBytes bounds a WebSocket message, which is held until it is whole.
const MaxMessageBytes = 32 << 20

// A frame's first two bytes, from RFC 6455, section 5.2.
const (
	finalBit, extensionBits, controlBit, opcodeBits = 0x80, 0x70, 0x08, 0x0f
	maskedBit, has16BitLength, has64BitLength       = 0x80, 126, 127
)

var errUnreadable = errors.New("a WebSocket frame is compressed, masked, out of order or too long")

type messages struct {
	set    *Set
	source *bufio.Reader
	// opcode is 0 between messages.
	opcode  byte
	message bytes.Buffer
	ready   bytes.Buffer
}

// WebSocket hides the set in the frames that a server sends. The fragments of
// a message are joined, since a secret could lie across two.
func (s *Set) WebSocket(source io.Reader) io.Reader {
	return &messages{set: s, source: bufio.NewReader(source)}
}

func (m *messages) Read(b []byte) (int, error) {
	for m.ready.Len() == 0 {
		if err := m.readFrame(); err != nil {
			return 0, err
		}
	}
	return m.ready.Read(b)
}

func (m *messages) readFrame() error {
	first, length, err := m.readHead()
	if err != nil {
		return err
	}
	opcode, payload := first&opcodeBits, &m.message
	switch {
	case opcode&controlBit != 0:
		// It may come between fragments, and is never one itself.
		payload, first = new(bytes.Buffer), first|finalBit
	case (opcode == 0) == (m.opcode == 0):
		return errUnreadable
	default:
		m.opcode |= opcode
		opcode = m.opcode
	}
	if length > uint64(MaxMessageBytes-payload.Len()) {
		return errUnreadable
	}
	if _, err := io.CopyN(payload, m.source, int64(length)); err != nil || first&finalBit == 0 {
		return err
	}
	m.set.Hide(payload.Bytes())
	m.ready = *bytes.NewBuffer(appendFrame(nil, finalBit|opcode, payload.Bytes()))
	if payload == &m.message {
		m.opcode, m.message = 0, bytes.Buffer{}
	}
	return nil
}

func (m *messages) readHead() (first byte, length uint64, err error) {
	var head [2]byte
	if _, err := io.ReadFull(m.source, head[:]); err != nil {
		return 0, 0, err
	}
	var wide [8]byte
	switch {
	case head[0]&extensionBits != 0 || head[1]&maskedBit != 0:
		err = errUnreadable
	case head[1] == has16BitLength:
		_, err = io.ReadFull(m.source, wide[6:])
	case head[1] == has64BitLength:
		_, err = io.ReadFull(m.source, wide[:])
	default:
		wide[7] = head[1]
	}
	return head[0], binary.BigEndian.Uint64(wide[:]), err
}

func appendFrame(b []byte, first byte, payload []byte) []byte {
	switch n := len(payload); {
	case n < has16BitLength:
		b = append(b, first, byte(n))
	case n < 1<<16:
		b = binary.BigEndian.AppendUint16(append(b, first, has16BitLength), uint16(n))
	default:
		b = binary.BigEndian.AppendUint64(append(b, first, has64BitLength), uint64(n))
	}
	return append(b, payload...)
}
