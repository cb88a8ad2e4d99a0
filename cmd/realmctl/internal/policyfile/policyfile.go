// Package policyfile changes the user's policy in place, keeping all that the
// change does not name.
package policyfile

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sys/unix"

	"realm/cmd/realmctl/internal/jsonedit"
	"realm/spec"
)

// Object is the policy's text, or a part of it.
type Object = jsonedit.Object

// Edit lets change alter doc, the text of the policy at path; file is what it
// meant before. The result replaces the file only if it differs and passes
// every check. A missing policy starts as an empty object.
func Edit(path string, change func(doc *Object, file *spec.PolicyFile) error) error {
	// A policy that is a link into a dotfiles folder stays a link.
	resolved := spec.Resolve(path)
	if err := os.MkdirAll(filepath.Dir(resolved), 0o700); err != nil {
		return unwritable(err)
	}
	dir, err := os.Open(filepath.Dir(resolved))
	if err != nil {
		return unwritable(err)
	}
	defer dir.Close()
	// Two edits at once would otherwise lose one.
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return unwritable(err)
	}
	doc, file, err := read(path)
	if err != nil {
		return err
	}
	before, _ := indented(doc)
	if err := change(doc.Object, file); err != nil {
		return err
	}
	after, err := indented(doc)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	if _, err := spec.CheckPolicy(path, after); err != nil {
		return err
	}
	if err := errors.Join(replace(resolved, append(after, '\n')), dir.Sync()); err != nil {
		return unwritable(err)
	}
	return nil
}

func indented(doc *jsonedit.Document) ([]byte, error) {
	return json.Marshal(jsontext.Value(doc.Bytes()), jsontext.WithIndent("  "))
}

// Where runs change on the part of doc that decides key for a workspace: its
// entry in workspaces if that sets the key, or else the top level.
func Where(doc *Object, file *spec.PolicyFile, workspace, key string, change func(*Object) error) error {
	entries, err := doc.Child("workspaces")
	if err != nil {
		return err
	}
	for path := range file.Workspaces {
		if entry, _ := entries.Child(path); spec.Resolve(path) == workspace && entry.Has(key) {
			return change(entry)
		}
	}
	return change(doc)
}

// Entry runs change on a workspace's entry in workspaces, which is made if need be.
func Entry(doc *Object, file *spec.PolicyFile, workspace string, change func(*Object) error) error {
	key := workspace
	// Several keys may resolve to this workspace. The policy obeys the first in sorted order, so edit that one.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(file.Workspaces))) {
		if spec.Resolve(path) == workspace {
			key = path
		}
	}
	return doc.Within("workspaces", func(all *Object) error { return all.Within(key, change) })
}

func read(path string) (*jsonedit.Document, *spec.PolicyFile, error) {
	file := &spec.PolicyFile{Base: spec.DefaultPolicy(), Path: path, Missing: true}
	data, err := spec.ReadPolicy(path)
	if err == nil {
		file, err = spec.CheckPolicy(path, data)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return nil, nil, err
	}
	doc, err := jsonedit.Parse(bytes.TrimPrefix(data, []byte("\ufeff")))
	return doc, file, err
}

func replace(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".policy-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if old, statErr := os.Stat(path); statErr == nil {
		err = f.Chmod(old.Mode().Perm())
	}
	_, writeErr := f.Write(data)
	if err := errors.Join(err, writeErr, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func unwritable(err error) error {
	return spec.Errorf(spec.PolicyDenied, "cannot change the policy: %w", err).WithHint("make its folder writable, or name another with --policy")
}
