package gitdir

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// maxIndexBytes holds about two million files.
const maxIndexBytes = 256 << 20

var errIndex = errors.New("git's index is damaged, or of an unknown version")

// Index returns the blobs of those regular files in the index that want
// chooses; its argument is valid only during the call. Files in conflict are
// left out, and so is the shared part of a split index.
//
// It is read before a session's first command, so it is not left to go-git,
// which builds every entry, and knows neither SHA-256 nor a sparse index. The
// format is in gitformat-index(5).
func Index(dir Folder, hashSize int, want func(name []byte) bool) (map[string]ID, error) {
	const header, modeAt, hashAt, extended, stage, regular = 12, 24, 40, 0x4000, 0x3000, 0o10
	data, err := Read(dir, "index", maxIndexBytes)
	if err != nil {
		return nil, err
	}
	if len(data) < header || string(data[:7]) != "DIRC\x00\x00\x00" || data[7] < 2 || data[7] > 4 {
		return nil, errIndex
	}
	blobs := map[string]ID{}
	var name []byte
	rest, shortened := data[header:], data[7] == 4
	for range binary.BigEndian.Uint32(data[8:]) {
		at := hashAt + hashSize + 2
		if len(rest) < at+2 {
			return nil, errIndex
		}
		flags := binary.BigEndian.Uint16(rest[at-2:])
		if flags&extended != 0 {
			at += 2
		}
		drop := len(name)
		if shortened {
			drop, at = offsetVarint(rest, at)
		}
		length := bytes.IndexByte(rest[at:], 0)
		if drop > len(name) || length < 0 {
			return nil, errIndex
		}
		if name = append(name[:len(name)-drop], rest[at:at+length]...); len(name) > maxNameBytes {
			return nil, errIndex
		}
		if flags&stage == 0 && binary.BigEndian.Uint32(rest[modeAt:])>>12 == regular && want(name) {
			blobs[string(name)] = ID(rest[hashAt : hashAt+hashSize])
		}
		if at += length + 1; !shortened {
			at = (at + 7) &^ 7
		}
		if rest = rest[min(at, len(rest)):]; len(blobs) > maxChosen {
			break
		}
	}
	return blobs, nil
}

// These bound what a forged index can make its reader keep.
const maxNameBytes, maxChosen = 4096, 50_000

// offsetVarint reads git's own kind of varint, and returns where it ends.
func offsetVarint(data []byte, at int) (value, end int) {
	for ; at < len(data) && value <= maxNameBytes; at++ {
		if value |= int(data[at] & 0x7f); data[at]&0x80 == 0 {
			return value, at + 1
		}
		value = (value + 1) << 7
	}
	return maxNameBytes + 1, at
}
