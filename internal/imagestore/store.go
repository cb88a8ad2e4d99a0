// Package imagestore is the folder of unpacked images that all workspaces share.
// It trusts the state folder, and nothing below an image's root.
//
//	images/v1/pins/HASH.json        a name, and the image that its last pull found
//	images/v1/roots/ID/root         the image's files
//	images/v1/roots/ID/image.json   its description
//	images/v1/blobs/HASH            a layer as it was downloaded
//	images/v1/scratch               whatever is unfinished
//
// Everything arrives by a rename from scratch, so a killed writer leaves nothing
// half done elsewhere. There are two locks. A Writer holds one on the store's
// folder. Each session holds a shared one on its image's image.json, which Prune
// must lock exclusively before it removes the image.
package imagestore

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"realm/spec"
)

// Store is the path of a store, which need not exist yet.
type Store string

// In returns the store of a state folder.
func In(stateDir string) Store { return Store(filepath.Join(stateDir, "images", "v1")) }

// Pin ties a name to an image until that name is pulled again.
type Pin struct {
	// Name is as the user spelled it. Every spelling of it has the same FullName.
	Name     string `json:"name"`
	FullName string `json:"fullName"`
	// Digest is that of the manifest or index which the name led to. A Docker
	// archive has neither, and gives its config's.
	Digest string `json:"digest"`
	// ID is the SHA-256 of the image's config, which lists the sum of each layer.
	ID       string    `json:"id"`
	PulledAt time.Time `json:"pulledAt"`
}

// Description is what a session and Prune need to know of an unpacked image.
type Description struct {
	Env map[string]string `json:"env"`
	// Bytes is the size of its files.
	Bytes int64 `json:"bytes"`
	// Blobs are the sums of the downloads that it was made from.
	Blobs []string `json:"blobs"`
}

// Image is an unpacked image, which stays in the store until Close.
type Image struct {
	Pin
	Description
	// Root holds only folders, links and regular files, which anyone may read.
	Root string

	lock *os.File
}

// Close lets Prune remove the image. It does nothing on nil.
func (i *Image) Close() {
	if i != nil {
		i.lock.Close()
	}
}

func (s Store) join(parts ...string) string {
	return filepath.Join(append([]string{string(s)}, parts...)...)
}

func (s Store) pinPath(name string) string {
	sum := sha256.Sum256([]byte(name))
	return s.join("pins", hex.EncodeToString(sum[:16])+".json")
}

func (s Store) descriptionPath(id string) string { return s.join("roots", id, "image.json") }

// Open returns the image that a name is pinned to, or ImageMissing.
func (s Store) Open(name string) (*Image, error) {
	image, err := s.open(name)
	if errors.Is(err, fs.ErrNotExist) {
		// Between reading the pin and locking its image, a pull may have moved the pin and a
		// prune removed that image. So try once more.
		image, err = s.open(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, spec.Errorf(spec.ImageMissing, "the image %s has not been pulled", name)
	case err != nil:
		return nil, spec.Errorf(spec.StateUnusable, "cannot read the image %s: %w", name, err).WithHint("run `realmctl image pull` to mend it")
	}
	return image, nil
}

func (s Store) open(name string) (_ *Image, err error) {
	image := new(Image)
	if err := readJSON(s.pinPath(name), &image.Pin); err != nil {
		return nil, err
	}
	path := s.descriptionPath(image.ID)
	if image.lock, err = share(path); err != nil {
		return nil, err
	}
	// Read by path, not from the locked descriptor: that fails if Prune moved the image away
	// before the lock was taken.
	if err := readJSON(path, &image.Description); err != nil {
		image.Close()
		return nil, err
	}
	image.Root = s.join("roots", image.ID, "root")
	return image, nil
}

// Pins returns every pin that can be read, by name.
func (s Store) Pins() (pins []Pin) {
	for _, name := range s.names("pins") {
		var pin Pin
		if readJSON(s.join("pins", name), &pin) == nil {
			pins = append(pins, pin)
		}
	}
	slices.SortFunc(pins, func(a, b Pin) int { return cmp.Compare(a.Name, b.Name) })
	return pins
}

// Describe is false if the store lacks the image of this ID.
func (s Store) Describe(id string) (d Description, ok bool) {
	ok = readJSON(s.descriptionPath(id), &d) == nil
	return d, ok
}

// Listed is one name of an image. An image that a later pull has replaced has
// only an ID.
type Listed struct {
	Name     string    `json:"name,omitempty"`
	Digest   string    `json:"digest,omitempty"`
	ID       string    `json:"id"`
	PulledAt time.Time `json:"pulledAt,omitzero"`
	Bytes    int64     `json:"bytes"`
	// Live says that a session runs on it.
	Live bool `json:"live"`
}

// List returns the images by name, and then those that have none.
func (s Store) List() []Listed {
	all := []Listed{}
	add := func(pin Pin) {
		d, _ := s.Describe(pin.ID)
		all = append(all, Listed{pin.Name, pin.Digest, pin.ID, pin.PulledAt, d.Bytes, shared(s.descriptionPath(pin.ID))})
	}
	for _, pin := range s.Pins() {
		add(pin)
	}
	for _, id := range s.names("roots") {
		if !slices.ContainsFunc(all, func(l Listed) bool { return l.ID == id }) {
			add(Pin{ID: id})
		}
	}
	return all
}

func (s Store) names(folder string) (names []string) {
	entries, _ := os.ReadDir(s.join(folder))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}
