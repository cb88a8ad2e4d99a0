package mounter

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// rewrite makes or changes a file of the read-only root. It writes through a writable clone of
// the mount, which is attached nowhere and so is out of commands' reach.
func rewrite(path, content string) error {
	view, err := unix.OpenTree(unix.AT_FDCWD, filepath.Dir(path), unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	}
	defer unix.Close(view)
	if err := unix.MountSetattr(view, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	fd, err := createAsOwner(view, filepath.Base(path))
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), path)
	_, err = f.WriteString(content)
	return errors.Join(err, f.Truncate(int64(len(content))), f.Close())
}

// createAsOwner opens or creates a file with the ids of the folder's owner, set on this thread
// alone. The container's root belongs to a user namespace that does not map the host's uid 0, so
// the kernel would refuse to create a file there as that uid.
func createAsOwner(dir int, name string) (int, error) {
	var st unix.Stat_t
	if err := unix.Fstat(dir, &st); err != nil {
		return -1, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	gid, _ := unix.SetfsgidRetGid(int(st.Gid))
	uid, _ := unix.SetfsuidRetUid(int(st.Uid))
	defer func() { _, _ = unix.Setfsuid(uid), unix.Setfsgid(gid) }()
	return unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
}

// bindFile shows source at unsafeTarget, read-only.
func bindFile(source, unsafeTarget string) error {
	return on(source, func(from int, _ *unix.Statx_t) error {
		return on(unsafeTarget, func(to int, _ *unix.Statx_t) error { return bindReadOnly(from, to) })
	})
}
