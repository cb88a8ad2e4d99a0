// Package devcontainer works out what Realm can take from a project's
// devcontainer.json. It trusts nothing in the workspace: it reads no file outside
// it, no credential in it and none of the user's variables, and its plan is only
// a proposal for the user.
package devcontainer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"realm/internal/hint"
	"realm/spec"
)

// maxFileBytes bounds devcontainer.json and a Dockerfile, which the user has to read.
const maxFileBytes = 256 << 10

// Workspace is where the files lie.
type Workspace struct {
	// Root is free of links, and ID is the same for it each time.
	Root, ID string
	Rules    *spec.Rules
}

// Load reads the file at path, or with "" the one in the usual places.
func (w Workspace) Load(path string) (*Plan, error) {
	if path == "" {
		var err error
		if path, err = w.find(); err != nil {
			return nil, err
		}
	}
	data, err := w.read(path)
	if err != nil {
		return nil, err
	}
	plan, err := parse(data, w.Root, w.ID)
	if err != nil {
		return nil, spec.Errorf(spec.SchemaInvalid, "%s: %.400s", path, err.Error()).WithHint("correct the file; nothing was changed")
	}
	if plan.File = path; plan.Build != nil {
		err = w.complete(plan.Build, filepath.Dir(path))
	}
	return plan, err
}

// find keeps to the order of the Dev Container specification.
func (w Workspace) find() (string, error) {
	for _, pattern := range []string{".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/*/devcontainer.json"} {
		switch found, _ := fs.Glob(os.DirFS(w.Root), pattern); {
		case len(found) == 1:
			return filepath.Join(w.Root, found[0]), nil
		case len(found) > 1:
			return "", spec.Errorf(spec.SchemaInvalid, "the workspace has several dev containers: %.400s", strings.Join(found, ", ")).
				WithHint("choose one, as in `realmctl init --devcontainer --config %s`", hint.Path(filepath.Join(w.Root, found[0])))
		}
	}
	return "", spec.Errorf(spec.NotFound, "%s has no .devcontainer/devcontainer.json or .devcontainer.json", w.Root).WithHint("name the file with --config, or leave out --devcontainer")
}

// within returns where a path leads, relative to the workspace.
func (w Workspace) within(unsafePath string) (string, error) {
	path := spec.Resolve(unsafePath)
	if !spec.Within(path, w.Root) {
		return "", spec.Errorf(spec.PathEscape, "%.400s lies outside the workspace, or is named through a link that leads out", unsafePath).
			WithHint("a dev container may use only the workspace's own files")
	}
	return filepath.Rel(w.Root, path)
}

// open follows no link, since a command may put one in the way at any time.
func (w Workspace) open(rel string) (*os.File, fs.FileInfo, error) {
	path := filepath.Join(w.Root, rel)
	// O_NONBLOCK keeps a FIFO from hanging the open.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	f := os.NewFile(uintptr(fd), path)
	info, err := f.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}

func (w Workspace) isCredential(rel string, f *os.File, isDir bool) bool {
	v := w.Rules.Credential(rel, isDir, func() []byte {
		head, _ := io.ReadAll(io.NewSectionReader(f, 0, spec.HeadBytes))
		return head
	})
	return v.Denied && !v.Installed(rel)
}

func (w Workspace) read(unsafePath string) ([]byte, error) {
	rel, err := w.within(unsafePath)
	if err != nil {
		return nil, err
	}
	f, info, err := w.open(rel)
	if err != nil {
		return nil, spec.Errorf(spec.NotFound, "%w", err).WithHint("correct the path; devcontainer.json gives paths from its own folder")
	}
	defer f.Close()
	switch {
	case !info.Mode().IsRegular():
		return nil, spec.Errorf(spec.WrongFileType, "%s is not a regular file", f.Name()).WithHint("name a file")
	case w.isCredential(rel, f, false):
		return nil, spec.Errorf(spec.CredentialPathDenied, "%s is a credential", f.Name()).WithHint("name another file")
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, spec.Errorf(spec.LimitExceeded, "%s is over the limit of %d KiB", f.Name(), maxFileBytes>>10).WithHint("check that it is the right file")
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", f.Name(), err)
	}
	return data, nil
}
