// Package packages is the store of the Debian packages that were added to a
// workspace. realmctl fills it and the shim shows it inside. It lies in the
// state folder, which no command can reach.
package packages

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// Tool is the call that makes a live session show the store as it is now. It is
// no part of the public API.
const Tool = "packages"

const version = 1

// TopFolders are the folders of the root in which a package can have files.
var TopFolders = []string{"usr", "etc", "opt", "var", "srv", "bin", "sbin", "lib", "lib32", "lib64", "libx32"}

// IsName allows NAME, NAME:ARCH and NAME=VERSION, and nothing that apt
// would take for a flag, a file, a pattern or a removal.
func IsName(name string) bool {
	return len(name) <= 200 && !strings.HasSuffix(name, "-") && !strings.HasSuffix(name, ".deb") &&
		regexp.MustCompile(`^[a-z0-9][a-z0-9.+-]+(:[a-z0-9-]+)?(=[0-9][A-Za-z0-9.+:~-]*)?$`).MatchString(name)
}

// Record says what a workspace has.
type Record struct {
	Version   int    `json:"version"`
	Workspace string `json:"workspace"`
	// System is what the dependencies were worked out against.
	System System `json:"system"`
	// Wanted holds the names that the user gave, and Packages all that those took.
	Wanted   []string  `json:"wanted"`
	Packages []Package `json:"packages"`
	// Layer names the folder that they are unpacked in.
	Layer string `json:"layer,omitempty"`
}

// Package is one unpacked package.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Replaces is the system's own version, if it has one.
	Replaces string `json:"replaces,omitempty"`
	// Scripts are those that dpkg would have run, and ScriptsDo what they appear to do.
	Scripts   []string `json:"scripts,omitempty"`
	ScriptsDo []string `json:"scriptsDo,omitempty"`
	// Links were made in place of the alternatives that a script names.
	Links   []string `json:"links,omitempty"`
	LeftOut []string `json:"leftOut,omitempty"`
}

// Store is one workspace's folder. Its forks share it.
type Store string

// Dir holds all the stores. Its lock lets one process at a time change any.
func Dir(stateDir string) string { return filepath.Join(stateDir, "packages") }

// At returns the store of the workspace with this key.
func At(stateDir, key string) Store { return Store(filepath.Join(Dir(stateDir), key)) }

func (s Store) record() string { return filepath.Join(string(s), "packages.json") }

// Layers holds the current layer, and older ones that a session still shows.
func (s Store) Layers() string { return filepath.Join(string(s), "layers") }

// Archives holds the packages as they were downloaded.
func (s Store) Archives() string { return filepath.Join(string(s), "archives") }

// Read returns an empty record where nothing was added.
func (s Store) Read() (r Record, err error) {
	data, err := os.ReadFile(s.record())
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil && r.Version != version {
		err = errors.New("it was written by another version of Realm")
	}
	if err != nil {
		return r, s.unusable(err)
	}
	return r, nil
}

func (s Store) unusable(err error) error {
	return spec.Errorf(spec.StateUnusable, "cannot read the workspace's added packages: %w", err).WithHint("remove %s, and add them again", s)
}

// Write replaces the record in one step. The caller holds the lock.
func (s Store) Write(r Record) error {
	if len(r.Wanted) == 0 {
		return os.RemoveAll(s.record())
	}
	r.Version = version
	next, err := os.Create(s.record() + ".next")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(next).Encode(r), next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), s.record())
}

// Hold returns the record and its layer, which is nil if it has none. The layer
// is not deleted while the file is open.
func (s Store) Hold() (Record, *os.File, error) {
	for {
		r, err := s.Read()
		if err != nil || r.Layer == "" {
			return r, nil, err
		}
		layer, err := os.Open(spec.Resolve(filepath.Join(s.Layers(), r.Layer)))
		if err == nil {
			err = unix.Flock(int(layer.Fd()), unix.LOCK_SH)
		}
		// Collect may have deleted it before we had the lock, but only after the record changed.
		if now, _ := s.Read(); now.Layer != r.Layer {
			layer.Close()
			continue
		}
		if err != nil {
			layer.Close()
			return r, nil, s.unusable(err)
		}
		return r, layer, nil
	}
}

// unused returns the layers that neither the record nor a session has, or the
// store if that would leave nothing. No session can take one of them later,
// since Hold goes by the record.
func (s Store) unused() (paths []string) {
	r, err := s.Read()
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(s.Layers())
	for _, entry := range entries {
		layer, err := os.Open(filepath.Join(s.Layers(), entry.Name()))
		if err == nil && entry.Name() != r.Layer && unix.Flock(int(layer.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			paths = append(paths, layer.Name())
		}
		layer.Close()
	}
	if len(r.Wanted) == 0 && len(paths) == len(entries) {
		return []string{string(s)}
	}
	return paths
}

// Collect deletes what is unused. The caller holds the lock.
func (s Store) Collect() (err error) {
	for _, path := range s.unused() {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// Caches returns what can be deleted with no change to any session. For the
// shared folder, which has no record, that is all of it. The caller holds the lock.
func (s Store) Caches() []string {
	paths := s.unused()
	if slices.Contains(paths, string(s)) {
		return paths
	}
	return append(paths, s.Archives())
}

// Shared is the folder for what all the stores share, such as apt's lists.
func (s Store) Shared() string { return filepath.Join(filepath.Dir(string(s)), "apt") }
