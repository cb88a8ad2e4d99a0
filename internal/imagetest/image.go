// Package imagetest makes images for tests, and serves them on loopback.
package imagetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"runtime"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Modified is the time of every entry.
var Modified = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)

// Entry is one member of a layer.
type Entry struct {
	tar.Header
	Content string
}

// File is a file that is not executable.
func File(name, content string) Entry {
	return Entry{tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(content))}, content}
}

// Program is an executable file.
func Program(name, content string) Entry { return File(name, content).WithMode(0o755) }

// Dir is a folder.
func Dir(name string) Entry { return Special(name, tar.TypeDir, "").WithMode(0o755) }

// Symlink is a symbolic link.
func Symlink(name, target string) Entry { return Special(name, tar.TypeSymlink, target) }

// HardLink is another name for an earlier entry.
func HardLink(name, target string) Entry { return Special(name, tar.TypeLink, target) }

// Special is an entry of any kind that has no content.
func Special(name string, kind byte, target string) Entry {
	return Entry{Header: tar.Header{Name: name, Typeflag: kind, Linkname: target, Mode: 0o666}}
}

// WithMode returns a copy of e with another mode.
func (e Entry) WithMode(mode int64) Entry {
	e.Mode = mode
	return e
}

// Tar returns an uncompressed layer.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		e.ModTime = Modified
		must(t, w.WriteHeader(&e.Header))
		_, err := io.WriteString(w, e.Content)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

// Layer returns a layer that is compressed with gzip, unless an option says otherwise.
func Layer(t testing.TB, content []byte, options ...tarball.LayerOption) v1.Layer {
	t.Helper()
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	layer, err := tarball.LayerFromOpener(open, append(options, tarball.WithCompressionLevel(gzip.BestSpeed), tarball.WithCompressedCaching)...)
	must(t, err)
	return layer
}

// Image returns an image for this machine.
func Image(t testing.TB, env []string, layers ...v1.Layer) v1.Image {
	t.Helper()
	image, err := mutate.AppendLayers(empty.Image, layers...)
	must(t, err)
	return WithConfig(t, image, func(c *v1.ConfigFile) { c.OS, c.Architecture, c.Config.Env = runtime.GOOS, runtime.GOARCH, env })
}

// WithConfig returns a copy of an image with its config changed.
func WithConfig(t testing.TB, image v1.Image, change func(*v1.ConfigFile)) v1.Image {
	t.Helper()
	config, err := image.ConfigFile()
	must(t, err)
	config = config.DeepCopy()
	change(config)
	image, err = mutate.ConfigFile(image, config)
	must(t, err)
	return image
}

// Digest returns that of an image, an index or a layer.
func Digest(t testing.TB, of interface{ Digest() (v1.Hash, error) }) string {
	t.Helper()
	digest, err := of.Digest()
	must(t, err)
	return digest.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
