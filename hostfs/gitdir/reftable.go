package gitdir

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
)

var errReftable = errors.New("damaged, or of an unknown version")

// readReftables applies a stack of tables, oldest first.
func readReftables(dir Folder, tables []string, refs map[string]Ref) error {
	files, names := int64(maxRefBytes), maxRefBytes
	for _, table := range tables {
		if strings.Contains(table, "/") {
			return fmt.Errorf("reftable/tables.list: %w", errReftable)
		}
		data, err := Read(dir, "reftable/"+table, files)
		if err == nil {
			err = readReftable(data, refs, &names)
		}
		if err != nil {
			return fmt.Errorf("reftable/%s: %w", table, err)
		}
		files -= int64(len(data))
	}
	return nil
}

// readReftable reads the ref blocks, which come first in a table. Names are
// compressed, so their length is taken from room. The format is in git's
// Documentation/technical/reftable.
func readReftable(data []byte, refs map[string]Ref, room *int) error {
	c, hashSize := cursor{rest: data}, sha1.Size
	magic, version := string(c.take(4)), c.number(1)
	c.take(3 + 8 + 8)
	if version == 2 && string(c.take(4)) == "s256" {
		hashSize = sha256.Size
	}
	if c.bad || magic != "REFT" || version != 1 && version != 2 {
		return errReftable
	}
	// The first block's length counts the file's header.
	for header := len(data) - len(c.rest); c.number(1) == 'r'; header = 0 {
		block := c.take(c.number(3) - 4 - header)
		if len(block) < 2 {
			return errReftable
		}
		restarts := int(block[len(block)-2])<<8 | int(block[len(block)-1])
		end := len(block) - 2 - 3*restarts
		if end < 0 || !readRefRecords(cursor{rest: block[:end]}, hashSize, refs, room) {
			return errReftable
		}
		for len(c.rest) > 0 && c.rest[0] == 0 {
			c.take(1)
		}
	}
	if c.bad {
		return errReftable
	}
	return nil
}

func readRefRecords(c cursor, hashSize int, refs map[string]Ref, room *int) bool {
	const deleted, direct, peeled, symbolic = 0, 1, 2, 3
	for name := ""; len(c.rest) > 0; {
		shared, suffix := c.varint(), c.varint()
		if shared < 0 || shared > len(name) {
			return false
		}
		name = name[:shared] + string(c.take(suffix>>3))
		c.varint() // the update's number
		var ref Ref
		switch suffix & 7 {
		case deleted:
		case direct:
			ref.ID = ID(c.take(hashSize))
		case peeled:
			ref.ID = ID(c.take(hashSize))
			c.take(hashSize)
		case symbolic:
			ref.Target = string(c.take(c.varint()))
		default:
			return false
		}
		if *room -= len(name); c.bad || *room < 0 {
			return false
		}
		if ref == (Ref{}) {
			delete(refs, name)
		} else if name == "HEAD" || strings.HasPrefix(name, "refs/") {
			refs[name] = ref
		}
	}
	return true
}
