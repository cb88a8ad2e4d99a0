package fork

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

// This file stores the starting point: a list of every path, and the content
// that a merge may need and git does not have.

// Both are made on first use, since the shim starts for every session. The options are valid.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(maxWorkers), zstd.WithWindowSize(1<<18), zstd.WithZeroFrames(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil)
		return d
	})
)

const startFields = 10

// appendStart adds one path to the text of startFile.
func appendStart(text []byte, key string, v version) []byte {
	ignored := int64(0)
	if v.Ignored {
		ignored = 1
	}
	for _, n := range [...]int64{int64(v.Mode), v.Size, v.Mtime, v.Ctime, ignored, v.Offset, v.Packed} {
		text = append(strconv.AppendInt(text, n, 10), ' ')
	}
	text = append(append(append(append(text, v.Sum...), ' '), v.Blob...), ' ')
	return append(append(text, key...), 0)
}

func readStart(path string) (map[string]version, error) {
	data, err := os.ReadFile(path)
	if err == nil && len(data) == 0 {
		err = errors.New("the list of its paths is empty")
	} else if err == nil {
		data, err = decoder().DecodeAll(data, nil)
	}
	text := string(data)
	start := make(map[string]version, strings.Count(text, "\x00"))
	for text != "" && err == nil {
		var record string
		record, text, _ = strings.Cut(text, "\x00")
		fields := strings.SplitN(record, " ", startFields)
		if len(fields) != startFields {
			return nil, fmt.Errorf("%s is damaged", path)
		}
		var n [7]int64
		for i := 0; i < len(n) && err == nil; i++ {
			n[i], err = strconv.ParseInt(fields[i], 10, 64)
		}
		start[fields[9]] = version{Mode: uint32(n[0]), Size: n[1], Mtime: n[2], Ctime: n[3], Ignored: n[4] != 0, Offset: n[5], Packed: n[6], Sum: fields[7], Blob: fields[8]}
	}
	return start, err
}

// content is contentFile: one zstd frame for each file. It only grows, so a
// reader needs no lock, and what a killed writer left does no harm.
type content struct {
	file *os.File
	size atomic.Int64
}

func openContent(dir string) (*content, error) {
	f, err := os.OpenFile(filepath.Join(dir, contentFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, err
	}
	c := &content{file: f}
	c.size.Store(info.Size())
	return c, nil
}

// put stores data, and notes where in v. It is safe for concurrent use.
func (c *content) put(v *version, data []byte) error {
	frame := encoder().EncodeAll(data, make([]byte, 0, len(data)/2+32))
	v.Packed = int64(len(frame))
	v.Offset = c.size.Add(v.Packed) - v.Packed
	_, err := c.file.WriteAt(frame, v.Offset)
	return err
}

// get leaves it to the caller's check of the sum to find damage.
func (c *content) get(v version) []byte {
	frame := make([]byte, v.Packed)
	_, _ = c.file.ReadAt(frame, v.Offset)
	data, _ := decoder().DecodeAll(frame, nil)
	return data
}
