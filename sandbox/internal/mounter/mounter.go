// Package mounter changes a live container's mounts. It runs as a resident child
// of the shim that joins the mount namespace but not the pid namespace, so the
// workload cannot see or signal it and seccomp can deny mount outright.
// It trusts the shim, and no name in the container.
package mounter

import "C" // for enter.c

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/profile"
)

// Batch is one request's work.
type Batch struct {
	// In a stand-in's mask, Content is not the text but the path of a file that holds it.
	Masks []spec.Mask
	// Files holds new contents for files of the root, by their path.
	Files map[string]string
	// Binds maps the path of a system file to that of the file to show in its place.
	Binds map[string]string
}

// answer is the reply to a batch.
type answer struct{ Failure string }

func (a answer) err() error {
	if a.Failure == "" {
		return nil
	}
	return errors.New(a.Failure)
}

// Serve applies the batches that the shim sends, and exits when the shim has
// gone, even in the middle of one. Gob, unlike JSON, keeps file names that are
// not UTF-8.
func Serve(shim io.ReadWriter) error {
	batches := make(chan Batch)
	go func() {
		for from := gob.NewDecoder(shim); ; {
			var batch Batch
			if from.Decode(&batch) != nil {
				os.Exit(0)
			}
			batches <- batch
		}
	}()
	for to := gob.NewEncoder(shim); ; {
		var a answer
		if err := (<-batches).apply(); err != nil {
			a.Failure = err.Error()
		}
		if err := to.Encode(a); err != nil {
			return err
		}
	}
}

func (batch Batch) apply() error {
	for path, content := range batch.Files {
		if err := rewrite(path, content); err != nil {
			return fmt.Errorf("rewrite %s: %w", path, err)
		}
	}
	for target, source := range batch.Binds {
		if err := bindFile(source, target); err != nil {
			return fmt.Errorf("bind %q: %w", target, err)
		}
	}
	for _, m := range batch.Masks {
		// A path that has gone needs no mask; if it was renamed, the watcher
		// reports the new name.
		if err := apply(m); err != nil && !gone(err) {
			return fmt.Errorf("%s %q: %w", m.Kind, m.Path, err)
		}
	}
	return nil
}

func gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func apply(m spec.Mask) error {
	switch m.Kind {
	case spec.MaskHide:
		return on(m.Path, func(fd int, st *unix.Statx_t) error { return hide(fd, st, profile.MaskFile) })
	case spec.MaskStandIn:
		return on(m.Path, func(fd int, st *unix.Statx_t) error { return hide(fd, st, m.Content) })
	case spec.MaskReadOnly:
		return on(m.Path, readOnly)
	case spec.MaskPin:
		return on(profile.Shadow+m.Path, pin)
	case spec.MaskLift:
		if err := lift(profile.Shadow + m.Path); err != nil && !gone(err) {
			return err
		}
		return lift(m.Path)
	}
	return errors.New("unknown kind of mask")
}

// on resolves unsafePath without following any link, and calls do with what it found.
func on(unsafePath string, do func(fd int, st *unix.Statx_t) error) error {
	fd, err := open(unsafePath)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_INO, &st); err != nil {
		return err
	}
	return do(fd, &st)
}

// open returns an O_PATH descriptor, and follows no link. It opens a path over PATH_MAX in
// several steps, since a command can make a tree that deep.
func open(unsafePath string) (int, error) {
	from, name := unix.AT_FDCWD, unsafePath
	if len(unsafePath) >= unix.PathMax {
		parent, err := open(filepath.Dir(unsafePath))
		if err != nil {
			return -1, err
		}
		defer unix.Close(parent)
		from, name = parent, filepath.Base(unsafePath)
	}
	return unix.Openat2(from, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

func isMountPoint(st *unix.Statx_t) bool { return st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 }

// hide shows cover in a file's place, and an empty folder in a folder's.
func hide(fd int, st *unix.Statx_t, cover string) error {
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		cover = profile.MaskDir
	}
	coverFD, err := open(cover)
	if err != nil {
		// Do not wrap err: gone would take a missing cover for a missing target, and the mask
		// would be skipped.
		return errors.New("open " + cover + ": " + err.Error())
	}
	defer unix.Close(coverFD)
	var own unix.Stat_t
	if err := unix.Fstat(coverFD, &own); err != nil {
		return err
	}
	if st.Ino == own.Ino && unix.Mkdev(st.Dev_major, st.Dev_minor) == own.Dev {
		return nil
	}
	return bindReadOnly(coverFD, fd)
}

func readOnly(fd int, st *unix.Statx_t) error {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return err
	}
	if isMountPoint(st) && fs.Flags&unix.ST_RDONLY != 0 {
		return nil
	}
	return bindReadOnly(fd, fd)
}

func pin(fd int, st *unix.Statx_t) error {
	if isMountPoint(st) {
		return nil
	}
	return bindReadOnly(fd, fd)
}

// bindReadOnly binds source at target, with all the mounts below source. Without those, making a
// folder read-only would uncover the files that are masked in it.
func bindReadOnly(source, target int) error {
	const tree = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	clone, err := unix.OpenTree(source, "", tree|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(clone)
	if err := unix.MountSetattr(clone, "", tree, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	return unix.MoveMount(clone, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// lift unmounts everything at a path. umount takes no descriptor and would follow links on the
// way, so lift enters the parent folder and passes only the last name.
func lift(unsafePath string) error {
	if err := on(filepath.Dir(unsafePath), func(fd int, _ *unix.Statx_t) error { return unix.Fchdir(fd) }); err != nil {
		return err
	}
	// Leave the folder afterwards, or the mounter would keep its mount busy.
	defer unix.Chdir("/") //nolint:errcheck // Nothing else here is relative.
	for {
		err := unix.Unmount(filepath.Base(unsafePath), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EINVAL) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
