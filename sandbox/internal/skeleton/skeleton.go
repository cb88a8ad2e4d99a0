// Package skeleton builds a container's empty root in memory, from within the
// new namespaces and before libcontainer mounts anything on it. Nothing is
// written to the host, so a killed shim leaves no root to clean up.
package skeleton

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Staging is where the root is built. It must be a folder that every host has,
// that any uid can reach, and that no bind's source lies in.
const Staging = "/dev/pts"

// Node is one file, folder or link of the root.
type Node struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	// Content is a file's text or a link's target.
	Content string `json:"content,omitempty"`
	// CopyOf names a host file to copy. It is read as the sandbox's user, and
	// left out if that user may not read it.
	CopyOf string `json:"copyOf,omitempty"`
	// BindOf names a folder or file of the host's system, or of Realm's, to show read-only.
	BindOf string `json:"bindOf,omitempty"`
}

// Build mounts the root on Staging and fills it.
func Build(nodes []Node) error {
	// The namespace belongs to a new user namespace, so the kernel has already
	// stopped its mounts from reaching the host.
	if err := unix.Mount("realm", Staging, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755,size=16m"); err != nil {
		return fmt.Errorf("mount the root: %w", err)
	}
	// The user's umask must not narrow the system's modes; libcontainer sets
	// the container's later.
	unix.Umask(0)
	made := map[string]bool{}
	for _, n := range nodes {
		path := filepath.Join(Staging, n.Path)
		var err error
		if dir := filepath.Dir(path); !made[dir] {
			made[dir], err = true, os.MkdirAll(dir, 0o755)
		}
		if err == nil {
			err = n.create(path)
		}
		if err != nil {
			return fmt.Errorf("build the root: %w", err)
		}
	}
	return nil
}

func (n Node) create(path string) error {
	content := []byte(n.Content)
	switch {
	case n.BindOf != "":
		return bind(n.BindOf, path)
	case n.Mode.IsDir():
		return os.Mkdir(path, n.Mode.Perm())
	case n.Mode&fs.ModeSymlink != 0:
		return os.Symlink(n.Content, path)
	case n.CopyOf != "":
		var err error
		if content, err = os.ReadFile(n.CopyOf); errors.Is(err, fs.ErrPermission) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return os.WriteFile(path, content, n.Mode.Perm())
}

// bind costs a tenth of a mount by libcontainer, which checks each step against
// links. Here both paths are trusted: the source is the system's or Realm's,
// and nothing else can reach the root yet.
func bind(source, target string) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if errors.Is(err, unix.EACCES) {
		return nil
	} else if err != nil {
		return fmt.Errorf("bind %s: %w", source, err)
	}
	defer unix.Close(tree)
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err == nil {
		err = makeMountPoint(tree, target)
	}
	if err == nil {
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("bind %s: %w", source, err)
	}
	return nil
}

func makeMountPoint(tree int, target string) error {
	var st unix.Stat_t
	if err := unix.Fstat(tree, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		return os.MkdirAll(target, 0o755)
	}
	return unix.Mknod(target, unix.S_IFREG|0o644, 0)
}
