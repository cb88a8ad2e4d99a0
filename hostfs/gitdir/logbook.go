package gitdir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// logbookHeader holds the format's version.
const logbookHeader = "realm ownership 1\n"

// logbook is a file that only grows. A record is its length, the checksums of
// the length and of the rest, a kind, a key that ends in NUL, and data.
type logbook struct {
	path string
	// file is open while it holds something that has not been synced.
	file *os.File
	// size is where the last whole record ends.
	size int64
}

// openLogbook passes each record to apply. One that is cut short at the end is
// dropped: its writer was killed before it could allow the change.
func openLogbook(path string, apply func(kind byte, key string, data []byte) bool) (*logbook, error) {
	l := &logbook{path: path}
	if path == "" {
		return l, nil
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return l, nil
	} else if err != nil {
		return nil, err
	}
	damaged := fmt.Errorf("%s is damaged, or from a later version of Realm", path)
	c := cursor{rest: data}
	if string(c.take(len(logbookHeader))) != logbookHeader {
		return nil, damaged
	}
	for {
		l.size = int64(len(data) - len(c.rest))
		length, lengthSum, sum := c.take(4), c.number(4), c.number(4)
		if c.bad {
			return l, nil
		} else if int(crc32.ChecksumIEEE(length)) != lengthSum {
			return nil, damaged
		}
		body := c.take(int(binary.BigEndian.Uint32(length)))
		if c.bad {
			return l, nil
		}
		key, rest, _ := bytes.Cut(body, []byte{0})
		if int(crc32.ChecksumIEEE(body)) != sum || len(key) == 0 || !apply(key[0], string(key[1:]), rest) {
			return nil, damaged
		}
	}
}

func (l *logbook) append(kind byte, key string, data []byte) error {
	if l.path == "" {
		return nil
	}
	if err := l.open(); err != nil {
		return err
	}
	body := slices.Concat([]byte{kind}, []byte(key), []byte{0}, data)
	record := binary.BigEndian.AppendUint32(nil, uint32(len(body)))
	record = binary.BigEndian.AppendUint32(record, crc32.ChecksumIEEE(record))
	record = append(binary.BigEndian.AppendUint32(record, crc32.ChecksumIEEE(body)), body...)
	if l.size == 0 {
		record = append([]byte(logbookHeader), record...)
	}
	if _, err := l.file.WriteAt(record, l.size); err != nil {
		// The next open cuts off what was written.
		return errors.Join(err, l.rest())
	}
	l.size += int64(len(record))
	return nil
}

func (l *logbook) open() error {
	if l.file != nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := f.Truncate(l.size); err != nil {
		f.Close()
		return err
	}
	l.file = f
	return nil
}

func (l *logbook) rest() error {
	f := l.file
	if f == nil {
		return nil
	}
	l.file = nil
	return errors.Join(f.Sync(), f.Close())
}
