// Package hostfs is everything that Realm does to a workspace from the host.
// It trusts the pinned descriptor and nothing below it: any name, link or
// file there may be changed by a command at any moment.
package hostfs

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// Workspace is a folder bound once, by descriptor. Renaming or replacing its
// path afterwards does not change which folder it means.
type Workspace struct {
	root string
	// alias, if set, is another absolute path that means root.
	alias string
	pin   *os.File
	stat  unix.Stat_t
	// fork says that a file with several names may have one in another workspace.
	fork bool

	locks locks
	// journal is the start of the names under which writes note their temporary files.
	journal string
	// beforeStage, if set, can fail a write at the named stage.
	beforeStage func(name string) error
}

// Bind pins the folder at root, which must be absolute and free of links.
func Bind(root string) (*Workspace, error) {
	root = filepath.Clean(root)
	fd, err := unix.Openat2(unix.AT_FDCWD, root, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, spec.Errorf(spec.WorkspaceInvalid, "cannot open %s with openat2: %w", root, err)
	}
	w := &Workspace{root: root, pin: os.NewFile(uintptr(fd), root)}
	if err := unix.Fstat(fd, &w.stat); err != nil {
		_ = w.Close()
		return nil, spec.Errorf(spec.WorkspaceInvalid, "cannot stat %s: %w", root, err)
	}
	return w, nil
}

// Root returns the path that the workspace had when it was bound.
func (w *Workspace) Root() string { return w.root }

// Alias makes paths below dir mean those below the root, for a container that
// shows the workspace there. It must come before any other use.
func (w *Workspace) Alias(dir string) { w.alias = dir }

// StandFor is Alias for a fork of the workspace at origin.
func (w *Workspace) StandFor(origin string) { w.alias, w.fork = origin, true }

// Unalias rewrites a path that starts with the alias and not with the root.
func (w *Workspace) Unalias(unsafePath string) string {
	if w.alias == "" || spec.Within(unsafePath, w.root) || !spec.Within(unsafePath, w.alias) {
		return unsafePath
	}
	return w.root + unsafePath[len(w.alias):]
}

// Stat returns the folder's identity and owner as they were when it was bound.
func (w *Workspace) Stat() unix.Stat_t { return w.stat }

// Check fails if the path no longer leads to the pinned folder.
func (w *Workspace) Check() error {
	var now unix.Stat_t
	if err := unix.Stat(w.root, &now); err != nil || now.Dev != w.stat.Dev || now.Ino != w.stat.Ino {
		return spec.Errorf(spec.WorkspaceInvalid, "%s was deleted, moved or replaced since the session began", w.root).
			WithHint("run `realmctl down`, then `realmctl up` in the new folder")
	}
	return nil
}

// Close releases the pin.
func (w *Workspace) Close() error { return w.pin.Close() }
