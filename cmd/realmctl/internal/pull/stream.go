package pull

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"realm/cmd/realmctl/internal/text"
	"realm/cmd/realmctl/internal/unpack"
)

func sum(data []byte) v1.Hash {
	sum := sha256.Sum256(data)
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}
}

var errDigest = errors.New("the content does not match its digest")

// verified returns a reader that ends with an error, not EOF, unless all that it
// gave has this digest.
func verified(r io.Reader, digest v1.Hash) (io.Reader, error) {
	sum, err := v1.Hasher(digest.Algorithm)
	return &verifier{r, sum, digest}, err
}

type verifier struct {
	io.Reader
	sum  hash.Hash
	want v1.Hash
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.Reader.Read(p)
	v.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(v.sum.Sum(nil)) != v.want.Hex {
		err = fmt.Errorf("%w %s", errDigest, v.want)
	}
	return n, err
}

// copyBlob copies what a descriptor describes, and no more than its size.
func copyBlob(to io.Writer, from io.Reader, blob v1.Descriptor) error {
	checked, err := verified(io.LimitReader(from, blob.Size), blob.Digest)
	if err == nil {
		_, err = io.Copy(to, checked)
	}
	return err
}

// readJSON reads an index, a manifest or a config.
func readJSON(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxJSONBytes+1))
	if len(data) > maxJSONBytes {
		return nil, fmt.Errorf("%w: a manifest or config is over the limit of %s", unpack.ErrLimit, text.Bytes(maxJSONBytes))
	}
	return data, err
}

// maxWindowBytes is the memory that `zstd --long` asks of a reader.
const maxWindowBytes = 128 << 20

var gzipMagic, zstdMagic = []byte{0x1f, 0x8b, 8}, []byte{0x28, 0xb5, 0x2f, 0xfd}

// decompress tells gzip and zstd by their first bytes, since media types are often wrong and a
// Docker archive has none.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	switch head, _ := buffered.Peek(len(zstdMagic)); {
	case bytes.HasPrefix(head, gzipMagic):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(head, zstdMagic):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(maxWindowBytes))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// interruptible stops reading a file when ctx ends.
type interruptible struct {
	ctx context.Context
	io.ReadCloser
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.ReadCloser.Read(p)
}
