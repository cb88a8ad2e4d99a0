package store

import (
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// minCompressedBytes is where zstd's own header stops eating what it saves.
const minCompressedBytes = 128

// Both are made on first use, since the shim starts for every session. The
// options are valid. Content has its SHA-256, so a frame needs no checksum.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(4),
			zstd.WithWindowSize(maxChunkBytes), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		return d
	})
)

func compress(data []byte) ([]byte, encoding) {
	if len(data) >= minCompressedBytes && len(data) <= math.MaxUint32 {
		if smaller := encoder().EncodeAll(data, make([]byte, 0, len(data)/2)); len(smaller) < len(data) {
			return smaller, compressed
		}
	}
	return data, plain
}
