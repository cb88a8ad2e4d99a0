package mounter

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// rewrite changes a file of the read-only root, through a writable view that
// is attached nowhere and ends with its descriptor.
func rewrite(path, content string) error {
	view, err := unix.OpenTree(unix.AT_FDCWD, filepath.Dir(path), unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(view)
	if err := unix.MountSetattr(view, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	fd, err := unix.Openat(view, filepath.Base(path), unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), path)
	_, err = f.WriteString(content)
	return errors.Join(err, f.Truncate(int64(len(content))), f.Close())
}

// bindFile shows source at unsafeTarget, read-only.
func bindFile(source, unsafeTarget string) error {
	return on(source, func(from int, _ *unix.Statx_t) error {
		return on(unsafeTarget, func(to int, _ *unix.Statx_t) error { return bindReadOnly(from, to) })
	})
}
