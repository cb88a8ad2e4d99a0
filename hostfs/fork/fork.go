// Package fork copies a workspace, and later merges the copy's changes back.
//
// It trusts a fork's own folder, which no command reaches. It trusts nothing in
// the copy or the workspace: commands may be changing both, so it follows no
// link in them and runs no git on them. Paths are relative to their top, which is ".".
package fork

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/gitdir"
	"realm/spec"
)

// The files in a fork's folder, beside the copy. docs/formats.md has their formats.
const (
	startFile        = "start"
	contentFile      = "content"
	repositoriesFile = "repositories.json"
	ledgerFile       = "accepted.json"
	// sharedFile is there if the copy was made with hard links.
	sharedFile = "shared"
)

// Rules are the workspace's path rules. Their refusals are *spec.Error.
type Rules interface {
	hostfs.Judge
	// CatchUp learns of the rules that changes to the workspace have brought into force.
	CatchUp()
	// Withholds reports whether a file must stay out of a fork. Many goroutines ask at once.
	Withholds(path string, st *unix.Stat_t) bool
	// StandIn returns what a fork gets in the place of such a file, or nil.
	StandIn(path string) []byte
	// MayMake judges a new link to target or, if that is empty, a new folder.
	MayMake(path, target string) error
	// Bring hears of git objects before they enter the repository of the checkout top.
	Bring(top string, ids []gitdir.ID) error
}

// Origin is the workspace.
type Origin struct {
	Workspace *hostfs.Workspace
	// GitDir is its git folder, if the policy grants one outside it.
	GitDir string
	Rules  Rules
}

// Location is where a fork is kept.
type Location struct {
	Name string
	// Tree is the copy of the workspace, and lies in Dir.
	Dir, Tree string
}

// Note says why a path was passed over, or conflicts.
type Note struct{ Path, Reason string }

// Fork is an open fork, for one goroutine. Close must follow.
type Fork struct {
	origin Origin
	name   string
	dir    string
	tree   *hostfs.Workspace

	// start has the workspace as it was copied, by key.
	start        map[string]version
	content      *content
	repositories []*repository
	ledger       *ledger
}

// Open reads a fork's starting point, and what has been accepted of it.
func Open(at Location, origin Origin) (_ *Fork, err error) {
	dir, name := at.Dir, at.Name
	f := &Fork{origin: origin, name: name, dir: dir}
	if f.start, err = readStart(filepath.Join(dir, startFile)); err == nil {
		err = readJSON(filepath.Join(dir, repositoriesFile), &f.repositories)
	}
	if err == nil {
		f.ledger, err = readLedger(dir)
	}
	if err == nil {
		f.content, err = openContent(dir)
	}
	if err != nil {
		return nil, spec.Errorf(spec.StateUnusable, "cannot read the starting point of the fork %s: %w", name, err).
			WithHint("copy what you need from %s, then run `realmctl fork drop --force %s`", at.Tree, name)
	}
	if f.tree, err = hostfs.Bind(at.Tree); err != nil {
		f.content.file.Close()
		return nil, err
	}
	return f, nil
}

// Close releases the descriptors.
func (f *Fork) Close() {
	for _, r := range f.repositories {
		r.close()
	}
	_, _ = f.content.file.Close(), f.tree.Close()
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// writeWhole replaces a file atomically and durably.
func writeWhole(path string, data []byte) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	return dir == "." || path == dir || strings.HasPrefix(path, dir+"/")
}

// upwards yields path, and then each folder above it but the top.
func upwards(path string) func(func(string) bool) {
	return func(yield func(string) bool) {
		for at := path; at != "." && yield(at); at = filepath.Dir(at) {
		}
	}
}

// reason words a system call's failure without its path.
func reason(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno.Error()
	} else if e, ok := errors.AsType[*spec.Error](err); ok {
		return e.Reason
	}
	return err.Error()
}

func denied(err error) bool { return errors.Is(err, fs.ErrPermission) }
