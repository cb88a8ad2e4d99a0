package pull

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

var platform = v1.Platform{OS: runtime.GOOS, Architecture: runtime.GOARCH}

// maxNesting bounds a chain of indexes. A saved multi-platform image has two.
const maxNesting = 4

// document has the fields of a manifest and of an index. Either may lack a media type.
type document struct {
	Config    v1.Descriptor   `json:"config"`
	Layers    []v1.Descriptor `json:"layers"`
	Manifests []v1.Descriptor `json:"manifests"`
}

// reader gives the bytes that a source has under a digest, unchecked.
type reader func(v1.Descriptor) ([]byte, error)

func (read reader) checked(d v1.Descriptor) ([]byte, error) {
	data, err := read(d)
	if err != nil {
		return nil, err
	}
	return data, copyBlob(io.Discard, bytes.NewReader(data), v1.Descriptor{Digest: d.Digest, Size: int64(len(data))})
}

// descend goes from a manifest, or from an index by way of this machine's entry, to the config.
func descend(digest v1.Hash, data []byte, manifest, blob reader) (*found, error) {
	for range maxNesting {
		var doc document
		if err := json.Unmarshal(data, &doc); err != nil {
			return nil, fmt.Errorf("its manifest: %w", err)
		}
		if doc.Config.Digest.Hex != "" {
			config, err := blob.checked(doc.Config)
			return &found{digest, config, doc.Layers}, err
		}
		entry, err := forThisMachine(doc.Manifests)
		if err == nil {
			data, err = manifest.checked(entry)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its indexes are nested too deeply")
}

func forThisMachine(entries []v1.Descriptor) (v1.Descriptor, error) {
	if len(entries) == 0 {
		return v1.Descriptor{}, errors.New("it is neither an OCI image nor one of Docker's schema 2")
	}
	for _, fits := range []func(*v1.Platform) bool{
		// A variant such as amd64/v3 needs a newer processor.
		func(p *v1.Platform) bool {
			return p != nil && p.Satisfies(platform) && slices.Contains([]string{"", "v1", "v8"}, p.Variant)
		},
		func(p *v1.Platform) bool { return p == nil || p.Satisfies(platform) },
	} {
		if i := slices.IndexFunc(entries, func(d v1.Descriptor) bool { return fits(d.Platform) }); i >= 0 {
			return entries[i], nil
		}
	}
	return v1.Descriptor{}, fmt.Errorf("it has no image for %s", platform)
}
