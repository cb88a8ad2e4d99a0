package pull

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"realm/internal/imagestore"
	"realm/spec"
)

// memberKey is the annotation by which a Docker archive's layer, which has no digest, names its file.
const memberKey = "realm.member"

// local is an OCI layout or a saved archive. Its content tells which.
type local struct {
	files
	path, tag string
}

// openLocal takes PATH or PATH:TAG, with the longest path that exists.
func openLocal(name, scratch string) (*local, error) {
	l := &local{path: name}
	for path, tag := range imagestore.Readings(name) {
		if _, err := os.Stat(path); err == nil {
			l.path, l.tag = path, tag
			break
		}
	}
	var err error
	l.files, err = openFiles(l.path, scratch)
	return l, err
}

func (l *local) fullName() string { return strings.TrimSuffix(filepath.Clean(l.path)+":"+l.tag, ":") }

func (l *local) read(unsafeName string) ([]byte, error) {
	content, _, err := l.files.open(unsafeName)
	return readJSON(content, err)
}

func (l *local) find(context.Context) (*found, error) {
	// Prefer manifest.json. Docker saves an index.json too, but that may list platforms that the
	// archive lacks.
	if data, err := l.read("manifest.json"); !errors.Is(err, fs.ErrNotExist) {
		return l.findSaved(data, err)
	}
	data, err := l.read("index.json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, spec.Errorf(spec.ImageInvalid, "%s is neither an OCI layout nor a saved image", l.path).
			WithHint("make one with `docker save` or `podman save`; for a root that is unpacked already, set rootfs")
	} else if err != nil {
		return nil, err
	}
	var index document
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("index.json: %w", err)
	}
	entry, err := l.chooseEntry(index.Manifests)
	if err != nil {
		return nil, err
	}
	blob := reader(func(d v1.Descriptor) ([]byte, error) { return l.read(blobPath(d)) })
	if data, err = blob.checked(entry); err != nil {
		return nil, err
	}
	return descend(entry.Digest, data, blob, blob)
}

func blobPath(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }

func (l *local) chooseEntry(entries []v1.Descriptor) (v1.Descriptor, error) {
	entries, err := choose(l, entries, func(d v1.Descriptor) []string {
		return []string{d.Annotations["org.opencontainers.image.ref.name"], d.Annotations["io.containerd.image.name"]}
	})
	if err != nil {
		return v1.Descriptor{}, err
	}
	entry, err := forThisMachine(entries)
	// Saving to a layout again adds an entry, and nothing says which is the newer.
	if err == nil && slices.ContainsFunc(entries, func(d v1.Descriptor) bool {
		return d.Digest != entry.Digest && reflect.DeepEqual(d.Platform, entry.Platform)
	}) {
		err = l.errSeveral()
	}
	return entry, err
}

func (l *local) errSeveral() error {
	return spec.Errorf(spec.ImagePullFailed, "%s stands for several images, which no tag tells apart", l.fullName()).
		WithHint("save the one that you want to a new path, or with a tag of its own")
}

// choose returns the entries that have l's tag, or all entries if l has none. It fails unless
// there are some, and they all have the same tags.
func choose[T any](l *local, entries []T, tagsOf func(T) []string) ([]T, error) {
	var chosen []T
	var known []string
	for _, entry := range entries {
		tags := slices.DeleteFunc(tagsOf(entry), func(tag string) bool { return tag == "" })
		if l.tag == "" || slices.ContainsFunc(tags, func(tag string) bool {
			return tag == l.tag || strings.HasSuffix(tag, "/"+l.tag) || strings.HasSuffix(tag, ":"+l.tag)
		}) {
			chosen = append(chosen, entry)
		}
		if len(tags) > 0 {
			known = append(known, tags[0])
		}
	}
	if len(chosen) > 0 && !slices.ContainsFunc(chosen, func(entry T) bool { return !slices.Equal(tagsOf(entry), tagsOf(chosen[0])) }) {
		return chosen, nil
	}
	return nil, spec.Errorf(spec.ImagePullFailed, "%s does not name exactly one image; its tags are: %.500s", l.fullName(), cmp.Or(strings.Join(known, ", "), "none")).
		WithHint("name one as %s:TAG", l.path)
}

// findSaved reads what `docker save` writes.
func (l *local) findSaved(data []byte, err error) (*found, error) {
	if err != nil {
		return nil, fmt.Errorf("manifest.json: %w", err)
	}
	var images tarball.Manifest
	if err := json.Unmarshal(data, &images); err != nil {
		return nil, spec.Errorf(spec.ImageInvalid, "the manifest.json of %s is not a saved image's: %w", l.path, err).
			WithHint("save it with `docker save`, or `podman save` in any format but docker-dir")
	}
	if images, err = choose(l, images, func(d tarball.Descriptor) []string { return slices.Clone(d.RepoTags) }); err != nil {
		return nil, err
	}
	if len(images[0].RepoTags) == 0 && slices.ContainsFunc(images, func(d tarball.Descriptor) bool { return d.Config != images[0].Config }) {
		return nil, l.errSeveral()
	}
	config, err := l.read(images[0].Config)
	if err != nil {
		return nil, err
	}
	image := &found{digest: sum(config), config: config}
	// The config's file is named by its sum, as HEX, HEX.json or sha256:HEX.
	named := strings.TrimPrefix(strings.TrimSuffix(path.Base(images[0].Config), ".json"), "sha256:")
	if len(named) == len(image.digest.Hex) && named != image.digest.Hex {
		return nil, fmt.Errorf("its config: %w", errDigest)
	}
	for _, name := range images[0].Layers {
		content, size, err := l.files.open(name)
		if err != nil {
			return nil, err
		}
		content.Close()
		image.layers = append(image.layers, v1.Descriptor{Size: size, Annotations: map[string]string{memberKey: name}})
	}
	return image, nil
}

// fetch only checks the layers' digests, so that nothing damaged is unpacked.
func (l *local) fetch(ctx context.Context, layers []v1.Descriptor) ([]string, error) {
	for i, layer := range layers {
		if layer.Digest.Hex == "" {
			continue
		}
		content, err := l.open(ctx, layer)
		if err == nil {
			err = errors.Join(copyBlob(io.Discard, content, layer), content.Close())
		}
		if err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return nil, nil
}

func (l *local) open(ctx context.Context, layer v1.Descriptor) (io.ReadCloser, error) {
	name := blobPath(layer)
	if layer.Digest.Hex == "" {
		name = layer.Annotations[memberKey]
	}
	content, _, err := l.files.open(name)
	return interruptible{ctx, content}, err
}
