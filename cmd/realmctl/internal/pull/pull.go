// Package pull brings an image into the store, from a registry, an OCI layout or
// a saved archive. It trusts none of them: each part is read under a limit and
// checked against its digest, and nothing enters the store before all are.
//
// Only realm-image may import it, since its libraries are slow to start.
package pull

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"realm/cmd/realmctl/internal/text"
	"realm/cmd/realmctl/internal/unpack"
	"realm/internal/imagestore"
	"realm/spec"
)

// The limits on one image. docs/images.md states them.
const (
	maxBytes     = 64 << 30
	maxEntries   = 2_000_000
	maxLayers    = 256
	maxJSONBytes = 8 << 20
	// maxEnvBytes bounds all of an image's variables together. It is the kernel's limit on a single one.
	maxEnvBytes = 128 << 10
)

// source is where images come from.
type source interface {
	// fullName is the same for every spelling of the image's name.
	fullName() string
	find(ctx context.Context) (*found, error)
	// fetch makes the layers ready for open.
	fetch(ctx context.Context, layers []v1.Descriptor) (blobs []string, err error)
	// open returns a layer as it is stored, which may be compressed.
	open(ctx context.Context, layer v1.Descriptor) (io.ReadCloser, error)
	io.Closer
}

// found is an image whose layers have not been read yet.
type found struct {
	digest v1.Hash
	config []byte
	layers []v1.Descriptor
}

// Options say what to pull, and how.
type Options struct {
	Name string
	// IfMissing skips the pull if the name is already pinned to an image.
	IfMissing bool
	Progress  *Progress
}

// Pull pins a name to the image that it stands for now. After an error, which is
// a *spec.Error, the name is pinned as before.
func Pull(ctx context.Context, store imagestore.Store, o Options) (imagestore.Pin, error) {
	if err := spec.CheckImage(o.Name); err != nil {
		return imagestore.Pin{}, err
	}
	w, err := store.Write(func() { o.Progress.say("waiting for another pull to end") })
	if err != nil {
		return imagestore.Pin{}, err
	}
	defer w.Close()
	if image, err := store.Open(o.Name); err == nil {
		if image.Close(); o.IfMissing {
			return image.Pin, nil
		}
	}
	pin, err := pull(ctx, w, o)
	if o.Progress.end(); err != nil {
		return pin, classify(o.Name, err)
	}
	return pin, w.Pin(pin)
}

func pull(ctx context.Context, w *imagestore.Writer, o Options) (pin imagestore.Pin, err error) {
	var from source
	if path, local := spec.ImagePath(o.Name); local {
		from, err = openLocal(path, w.Scratch())
	} else {
		from, err = openRegistry(o.Name, w, o.Progress)
	}
	if err != nil {
		return pin, err
	}
	defer from.Close()
	for _, other := range w.Pins() {
		// A new spelling of a name must not move the pin that other workspaces run on.
		if _, whole := w.Describe(other.ID); whole && o.IfMissing && other.FullName == from.fullName() {
			other.Name = o.Name
			return other, nil
		}
	}
	o.Progress.say("pulling " + o.Name)
	image, err := from.find(ctx)
	if err != nil {
		return pin, err
	}
	id := sum(image.config).Hex
	if _, there := w.Describe(id); !there {
		err = install(ctx, w, from, image, o.Progress)
	}
	return imagestore.Pin{Name: o.Name, FullName: from.fullName(), Digest: image.digest.String(), ID: id, PulledAt: time.Now().UTC()}, err
}

func install(ctx context.Context, w *imagestore.Writer, from source, image *found, progress *Progress) error {
	config, err := checkConfig(image)
	if err != nil {
		return err
	}
	var d imagestore.Description
	if d.Env, err = environment(config.Config.Env); err != nil {
		return err
	}
	if d.Blobs, err = from.fetch(ctx, image.layers); err != nil {
		return err
	}
	root := filepath.Join(w.Scratch(), "root")
	tree, err := unpack.New(root, unpack.Limits{Bytes: maxBytes, Entries: maxEntries})
	if err != nil {
		return err
	}
	defer tree.Close()
	progress.begin("unpacking", image.layers)
	for i, layer := range image.layers {
		stored, err := from.open(ctx, layer)
		if err == nil {
			err = errors.Join(apply(tree, io.TeeReader(stored, progress), config.RootFS.DiffIDs[i]), stored.Close())
		}
		if err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	if d.Bytes, err = tree.Finish(); err != nil {
		return err
	}
	return w.Add(sum(image.config).Hex, root, d)
}

// apply unpacks a layer into tree, and checks its uncompressed content against diffID, the sum
// that the config gives.
func apply(tree *unpack.Tree, stored io.Reader, diffID v1.Hash) error {
	content, err := decompress(stored)
	if err != nil {
		return err
	}
	defer content.Close()
	checked, err := verified(content, diffID)
	if err != nil {
		return err
	}
	return tree.Apply(checked)
}

func checkConfig(image *found) (*v1.ConfigFile, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(image.config))
	switch {
	case err != nil:
		return nil, fmt.Errorf("its config: %w", err)
	// Some builders leave the OS and the architecture empty.
	case config.OS != "" && config.OS != runtime.GOOS, config.Architecture != "" && config.Architecture != runtime.GOARCH:
		return nil, fmt.Errorf("it is for %.40s/%.40s, and this machine is %s", config.OS, config.Architecture, platform)
	case len(image.layers) > maxLayers:
		return nil, fmt.Errorf("%w: it has more than the limit of %d layers", unpack.ErrLimit, maxLayers)
	case len(image.layers) == 0 || len(image.layers) != len(config.RootFS.DiffIDs):
		return nil, fmt.Errorf("it has %d layers, and its config lists %d", len(image.layers), len(config.RootFS.DiffIDs))
	}
	var total int64
	for _, layer := range image.layers {
		if layer.Size < 0 || layer.Size > maxBytes-total {
			return nil, fmt.Errorf("%w: its layers come to more than the limit of %s", unpack.ErrLimit, text.Bytes(maxBytes))
		}
		total += layer.Size
	}
	return config, nil
}

// environment parses an image's variables. It skips any that lacks a name or an "=", or holds a
// NUL, since no process could be given it.
func environment(list []string) (map[string]string, error) {
	env, total := map[string]string{}, 0
	for _, variable := range list {
		if total += len(variable) + 1; total > maxEnvBytes {
			return nil, fmt.Errorf("%w: its variables come to more than the limit of %s", unpack.ErrLimit, text.Bytes(maxEnvBytes))
		}
		if name, value, ok := strings.Cut(variable, "="); ok && name != "" && !strings.ContainsRune(variable, 0) {
			env[name] = value
		}
	}
	return env, nil
}

func classify(name string, err error) error {
	if e, classed := errors.AsType[*spec.Error](err); classed {
		return e
	}
	failure := func(code spec.Code) *spec.Error { return spec.Errorf(code, "cannot pull %s: %.1000s", name, err) }
	switch status := statusOf(err); {
	case errors.Is(err, context.Canceled):
		return spec.Errorf(spec.Cancelled, "the pull of %s was interrupted", name).WithHint("pull again; the layers that had arrived are kept")
	case errors.Is(err, unpack.ErrLimit):
		return failure(spec.LimitExceeded).WithHint("use a smaller image")
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return failure(spec.StateUnusable).WithHint("free some space for the state folder, such as with `realmctl image prune`")
	case status == 401 || status == 403:
		return failure(spec.ImagePullFailed).WithHint("check the name, and log in to the registry with `docker login` or `podman login`")
	case status == 404, errors.Is(err, fs.ErrNotExist):
		return failure(spec.ImagePullFailed).WithHint("check the image's name and tag")
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return failure(spec.ImagePullFailed).WithHint("if you trust the registry's certificate authority, add it to the system's or name its file in SSL_CERT_FILE")
	case status != 0, isNetwork(err):
		return failure(spec.ImagePullFailed).WithHint("check that the registry can be reached, then pull again; the layers that had arrived are kept")
	}
	return failure(spec.ImageInvalid)
}
