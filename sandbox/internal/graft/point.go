package graft

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec/profile"
)

const wholeTree = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE

func open(unsafePath string) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, unsafePath, &unix.OpenHow{Flags: unix.O_PATH, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ELOOP) {
		return -1, fmt.Errorf("%s is named through a link", unsafePath)
	} else if err != nil {
		return -1, fmt.Errorf("%s: %w", unsafePath, err)
	}
	return fd, nil
}

// stat returns zeros if it fails.
func stat(fd int) (st unix.Statx_t) {
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_SIZE|unix.STATX_MNT_ID, &st)
	return st
}

func restrict(tree int, attr unix.MountAttr) error {
	return unix.MountSetattr(tree, "", wholeTree, &attr)
}

// attach moves a tree to a path, which is made if need be.
func attach(tree int, unsafePath string) error {
	point, err := makePoint(unsafePath, stat(tree).Mode&unix.S_IFMT)
	if err != nil {
		return err
	}
	if err := unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		return fmt.Errorf("mount at %s: %w", unsafePath, err)
	}
	// In /tmp, a command can rename the point until something is mounted on it.
	// Later masks would then miss the tree.
	if now, err := open(unsafePath); err != nil || stat(now).Mnt_id != stat(tree).Mnt_id {
		return fmt.Errorf("%s %s", unsafePath, Astray)
	}
	return nil
}

// Astray ends the error of a step that left a tree where it cannot be guarded.
const Astray = "was moved while it was being mounted"

func makePoint(unsafePath string, kind uint16) (int, error) {
	if fd, err := open(unsafePath); !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	parent, err := makePoint(filepath.Dir(unsafePath), unix.S_IFDIR)
	if err != nil {
		return -1, err
	}
	view, err := writableView(parent, unsafePath)
	if err != nil {
		return -1, err
	}
	switch name := filepath.Base(unsafePath); {
	case unsafePath == Aside:
		err = unix.Mkdirat(view, name, 0)
	case kind == unix.S_IFDIR:
		err = unix.Mkdirat(view, name, 0o755)
	default:
		err = unix.Mknodat(view, name, unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return -1, fmt.Errorf("make %s: %w", unsafePath, err)
	}
	return open(unsafePath)
}

// writableView returns dir, the folder of path, through a mount that is attached
// nowhere. It refuses a folder of the host's, where a mount point would be left behind.
func writableView(dir int, path string) (int, error) {
	root, err := open("/")
	if err != nil {
		return -1, err
	}
	if stat(dir).Mnt_id != stat(root).Mnt_id && scratchTop(path) == "" {
		return -1, fmt.Errorf("%s does not exist inside, and its folder is the host's", path)
	}
	view, err := unix.OpenTree(dir, "", wholeTree|unix.OPEN_TREE_CLONE)
	if err != nil {
		return -1, err
	}
	return view, unix.MountSetattr(view, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
}

// removeMountPoint leaves whatever is not empty, which was there before the mount.
func removeMountPoint(unsafePath string) {
	point, err := open(unsafePath)
	if err != nil {
		return
	}
	parent, _ := open(filepath.Dir(unsafePath))
	view, err := writableView(parent, unsafePath)
	switch st := stat(point); {
	case err != nil:
	case st.Mode&unix.S_IFMT == unix.S_IFDIR:
		_ = unix.Unlinkat(view, filepath.Base(unsafePath), unix.AT_REMOVEDIR)
	case st.Size == 0:
		_ = unix.Unlinkat(view, filepath.Base(unsafePath), 0)
	}
}

// scratchTop returns /tmp/a for /tmp/a/b, and nothing for a path that is not
// below one of the folders in memory that commands can write.
func scratchTop(path string) string {
	for _, m := range profile.Scratch(0) {
		if below, ok := strings.CutPrefix(path, m.Destination+"/"); ok {
			top, _, _ := strings.Cut(below, "/")
			return filepath.Join(m.Destination, top)
		}
	}
	return ""
}

// shelter puts the folders that lead to a target in /tmp on a read-only mount,
// as the profile does, so that a command cannot rename them with the tree below.
func shelter(target string) error {
	top := scratchTop(target)
	if top == "" || top == target {
		return nil
	}
	if fd, err := open(top); err == nil && stat(fd).Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return nil
	} else if !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("a command has made %s inside, which the mount would cover", top)
	}
	folder, err := newMount("tmpfs", systemAttrs, "size", "64k", "mode", "755")
	if err != nil {
		return err
	}
	return attach(folder, top)
}
