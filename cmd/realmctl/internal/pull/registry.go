package pull

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"realm/internal/imagestore"
	"realm/spec"
)

const (
	parallelDownloads = 3
	// attempts is how often a download that breaks off is tried. go-containerregistry itself
	// repeats a request that fails to start.
	attempts = 3
)

// registry asks only the registry that the name gives. A layer's own URLs are not followed.
type registry struct {
	ref      name.Reference
	puller   *remote.Puller
	store    *imagestore.Writer
	progress *Progress
}

func openRegistry(image string, store *imagestore.Writer, progress *Progress) (*registry, error) {
	ref, err := name.ParseReference(strings.TrimPrefix(image, "docker://"))
	if err != nil {
		return nil, spec.Errorf(spec.SchemaInvalid, "%.200q does not name an image", image).
			WithHint("write it as registry.example.com/team/name:tag, or give the absolute path of an OCI layout or a saved archive")
	}
	puller, err := remote.NewPuller(remote.WithAuthFromKeychain(logins{}), remote.WithTransport(guarded{remote.DefaultTransport}), remote.WithUserAgent("realm/"+spec.Version()))
	return &registry{ref, puller, store, progress}, err
}

func (r *registry) fullName() string { return r.ref.Name() }

func (r *registry) Close() error { return nil }

func (r *registry) find(ctx context.Context) (*found, error) {
	top, err := r.puller.Get(ctx, r.ref)
	if err != nil {
		return nil, err
	}
	manifest := func(d v1.Descriptor) ([]byte, error) {
		got, err := r.puller.Get(ctx, r.ref.Context().Digest(d.Digest.String()))
		if err != nil {
			return nil, err
		}
		return readJSON(io.NopCloser(bytes.NewReader(got.Manifest)), nil)
	}
	// For one old media type, the library takes the registry's word for the digest.
	data, err := reader(func(v1.Descriptor) ([]byte, error) { return readJSON(io.NopCloser(bytes.NewReader(top.Manifest)), nil) }).checked(top.Descriptor)
	if err != nil {
		return nil, err
	}
	return descend(top.Digest, data, manifest, func(d v1.Descriptor) ([]byte, error) { return readJSON(r.blob(ctx, d)) })
}

func (r *registry) blob(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.ref.Context().Digest(d.Digest.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// fetch keeps each layer as it arrives, for a pull that follows a killed one,
// and for other images that have the same layer.
func (r *registry) fetch(ctx context.Context, layers []v1.Descriptor) (blobs []string, err error) {
	var missing []v1.Descriptor
	for _, layer := range layers {
		if slices.Contains(blobs, layer.Digest.Hex) {
			continue
		}
		if blobs = append(blobs, layer.Digest.Hex); !r.has(layer) {
			missing = append(missing, layer)
		}
	}
	r.progress.begin("downloading", missing)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for _, layer := range missing {
		group.Go(func() (err error) {
			for range attempts {
				if err = r.download(ctx, layer); ctx.Err() != nil || !errors.Is(err, errBrokeOff) {
					break
				}
			}
			return err
		})
	}
	return blobs, group.Wait()
}

// has reports whether the store holds an intact download of a layer. It checks the digest, since
// downloads are not synced to disk one by one, and a loss of power may have damaged one.
func (r *registry) has(layer v1.Descriptor) bool {
	f, err := os.Open(r.store.Blob(layer.Digest.Hex))
	if err != nil {
		return false
	}
	defer f.Close()
	return copyBlob(io.Discard, f, layer) == nil
}

func (r *registry) download(ctx context.Context, layer v1.Descriptor) error {
	body, err := r.blob(ctx, layer)
	if err != nil {
		return err
	}
	defer body.Close()
	f, err := os.Create(filepath.Join(r.store.Scratch(), layer.Digest.Hex+".part"))
	if err != nil {
		return err
	}
	err = copyBlob(io.MultiWriter(f, r.progress), body, layer)
	written, _ := f.Seek(0, io.SeekCurrent)
	if err = errors.Join(err, f.Close()); err != nil {
		r.progress.add(-written)
		return fmt.Errorf("download a layer: %w", err)
	}
	return os.Rename(f.Name(), r.store.Blob(layer.Digest.Hex))
}

func (r *registry) open(ctx context.Context, layer v1.Descriptor) (io.ReadCloser, error) {
	f, err := os.Open(r.store.Blob(layer.Digest.Hex))
	return interruptible{ctx, f}, err
}

// statusOf returns the HTTP status of a registry's refusal, or 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func isNetwork(err error) bool {
	_, failed := errors.AsType[*url.Error](err)
	return failed || errors.Is(err, errBrokeOff) || errors.Is(err, errLogin)
}
