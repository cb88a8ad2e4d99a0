package rig

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// holding lists the files below these folders that have text in them.
//
// The shim changes the state folder after a command has returned: it packs steps, and removes
// the container of a session that has ended. A file that vanishes may have moved to where the
// search has already been, so the search then starts again.
func (r *Rig) holding(text string, folders ...string) []string {
	r.T.Helper()
	for _, folder := range folders {
		_, err := os.Stat(folder)
		Must(r.T, err)
	}
	var found []string
	look := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(text)) && !slices.Contains(found, path) {
			found = append(found, path)
		}
		return err
	}
	for _, folder := range folders {
		Eventually(r.T, folder+" keeps still for a search", func() bool {
			err := filepath.WalkDir(folder, look)
			if !errors.Is(err, fs.ErrNotExist) {
				Must(r.T, err)
			}
			return err == nil
		})
	}
	return found
}

// Nowhere requires that no file below these folders has text in it.
func (r *Rig) Nowhere(text string, folders ...string) {
	r.T.Helper()
	if found := r.holding(text, folders...); len(found) != 0 {
		r.T.Fatalf("%q is in %q", text, found)
	}
}

// Somewhere is the control of Nowhere.
func (r *Rig) Somewhere(text string, folders ...string) {
	r.T.Helper()
	if len(r.holding(text, folders...)) == 0 {
		r.T.Fatalf("%q is in no file of %q", text, folders)
	}
}
