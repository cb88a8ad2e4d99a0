// Package quarantine keeps what was taken out of a workspace. It never deletes
// the only copy of anything. It trusts its own folder, and nothing in an item.
package quarantine

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"realm/hostfs/internal/rename"
	"realm/spec"
)

const version = 1

// Store is a folder with one folder for each item, which holds the files
// "item" and "record.json".
type Store string

// Record describes an item.
type Record struct {
	Version int       `json:"version"`
	ID      string    `json:"-"`
	At      time.Time `json:"at"`
	// Path is where it was. It is stored as bytes, since it need not be UTF-8.
	Path   []byte `json:"path"`
	Reason string `json:"reason"`
	// Replaced says that Realm left a cleaned copy in its place.
	Replaced bool `json:"replaced,omitzero"`
}

// Item returns where an item is kept.
func (s Store) Item(id string) string { return filepath.Join(string(s), id, "item") }

// Take moves the last segment of r.Path, in the folder dir, into the store, and
// returns the item's id. If the store cannot take it, as when its disk is
// full, the path is only renamed, to a name that no program obeys: then aside
// is that name, and comes with the error.
func (s Store) Take(dir int, r Record) (id, aside string, err error) {
	var random [4]byte
	_, _ = rand.Read(random[:])
	id, name := hex.EncodeToString(random[:]), filepath.Base(string(r.Path))
	r.Version, r.At = version, time.Now().UTC()
	if err = s.write(id, r); err == nil {
		if err = rename.NoReplace(dir, name, unix.AT_FDCWD, s.Item(id)); err == nil {
			return id, "", nil
		}
	}
	// The ending makes it a sample among hooks.
	aside = ".realm-quarantined-" + id + ".sample"
	if renameErr := unix.Renameat(dir, name, dir, aside); renameErr != nil {
		s.forget(id)
		return "", "", renameErr
	}
	if errors.Is(err, unix.EXDEV) {
		if err = moveAcross(byDescriptor(dir), aside, filepath.Dir(s.Item(id)), "item"); err == nil {
			return id, "", nil
		}
	}
	s.forget(id)
	return "", aside, err
}

func byDescriptor(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

func (s Store) record(id string) string { return filepath.Join(string(s), id, "record.json") }

func (s Store) write(id string, r Record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(string(s), id), 0o700); err != nil {
		return err
	}
	return os.WriteFile(s.record(id), text, 0o600)
}

// forget removes a record that has no item.
func (s Store) forget(id string) {
	if _, err := os.Lstat(s.Item(id)); err != nil {
		_ = os.Remove(s.record(id))
		_ = os.Remove(filepath.Dir(s.record(id)))
	}
}

// Get returns an item's record.
func (s Store) Get(id string) (Record, error) {
	r := Record{ID: id}
	_, err := hex.DecodeString(id)
	if err == nil {
		_, err = os.Lstat(s.Item(id))
	}
	if err != nil {
		return r, spec.Errorf(spec.NotFound, "nothing in quarantine has the id %.64q", id).WithHint("see the ids with `realmctl quarantine`")
	}
	text, err := os.ReadFile(s.record(id))
	if err != nil || json.Unmarshal(text, &r) != nil || r.Version != version {
		return Record{ID: id}, spec.Errorf(spec.StateUnusable, "the record of %s is damaged, or from a newer Realm", id).WithHint("take the item from %s", s.Item(id))
	}
	return r, nil
}

// List returns the items, oldest first. One whose record cannot be read has
// that as its reason, and no path.
func (s Store) List() ([]Record, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, spec.Errorf(spec.StateUnusable, "cannot list the quarantine: %w", err)
	}
	var records []Record
	for _, e := range entries {
		r, err := s.Get(e.Name())
		if spec.CodeOf(err) == spec.NotFound {
			continue
		} else if err != nil {
			r.Reason = spec.Classify(err, spec.Internal).Reason
		}
		records = append(records, r)
	}
	slices.SortFunc(records, func(a, b Record) int { return a.At.Compare(b.At) })
	return records, nil
}

// Return moves an item back into the folder dir. It replaces nothing.
func (s Store) Return(dir int, r Record) error {
	name := filepath.Base(string(r.Path))
	err := rename.NoReplace(unix.AT_FDCWD, s.Item(r.ID), dir, name)
	if errors.Is(err, unix.EXDEV) {
		err = moveAcross(filepath.Dir(s.Item(r.ID)), "item", byDescriptor(dir), name)
	}
	s.forget(r.ID)
	return err
}
