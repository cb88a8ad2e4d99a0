package graft

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"realm/spec"
)

const systemAttrs = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// newMount makes a file system that is attached nowhere. options alternates names and values.
func newMount(kind string, attrs int, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(context)
	for option := range slices.Chunk(options, 2) {
		if err := unix.FsconfigSetString(context, option[0], option[1]); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, 0, attrs)
}

func cloneOf(path string) (int, error) {
	fd, err := open(path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fd)
	return unix.OpenTree(fd, "", wholeTree|unix.OPEN_TREE_CLONE)
}

func copyLink(source string, dir int, name string) error {
	target, err := os.Readlink(source)
	if err != nil {
		return err
	}
	return unix.Symlinkat(target, dir, name)
}

// overlay lays source over the folder at path, which is open as below.
func (m *merger) overlay(source string, below int, path string) error {
	above, err := open(source)
	if err != nil {
		return err
	}
	defer unix.Close(above)
	// An overlay reads its layers with its maker's rights, and a merged folder has
	// the upper one's mode. With the right to pass any mode, a package's folder
	// would open a closed one of the same name.
	header, all := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := errors.Join(unix.Capget(&header, &all[0]), unix.Fchdir(m.proc)); err != nil {
		return err
	}
	few := all
	few[0].Effective, few[1].Effective = 1<<unix.CAP_SYS_ADMIN, 0
	if err := unix.Capset(&header, &few[0]); err != nil {
		return err
	}
	// By descriptor, since a name could hold the option's separators.
	tree, err := newMount("overlay", systemAttrs, "lowerdir", fmt.Sprintf("thread-self/fd/%d:thread-self/fd/%d", above, below))
	if err = errors.Join(err, unix.Capset(&header, &all[0])); err != nil {
		return fmt.Errorf("lay an overlayfs over %s: %w", path, err)
	}
	return m.mountOver(tree, path)
}

func (m *merger) mountOver(tree int, path string) error {
	defer unix.Close(tree)
	if err := attach(tree, path); err != nil {
		return err
	}
	m.made = append(m.made, Addition{Path: path})
	return nil
}

// replicate replaces the folder at path by one in memory, which has a bind of
// each of its entries, and of source's under the added names.
func (m *merger) replicate(source, path string, added []string) error {
	// A running command would keep the original of a copied mount, which gets no further masks.
	if i := slices.IndexFunc(m.Keep, func(dir string) bool { return spec.Within(dir, path) }); i >= 0 {
		return fmt.Errorf("%s/%s cannot be added beside the mount of %s", path, added[0], m.Keep[i])
	}
	sources := map[string]string{}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		sources[entry.Name()] = path + "/" + entry.Name()
	}
	for _, name := range added {
		sources[name] = source + "/" + name
	}
	replica, err := newMount("tmpfs", systemAttrs&^unix.MOUNT_ATTR_RDONLY, "mode", "755", "size", "16m")
	if err != nil {
		return err
	}
	// It is filled out of sight, and so takes the folder's place in one step.
	place := m.Place + "-replica"
	if err := attach(replica, place); err != nil {
		return err
	}
	for name, from := range sources {
		if err = errors.Join(err, bindInto(replica, name, from)); err != nil {
			break
		}
	}
	if err == nil {
		err = restrict(replica, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	if err != nil {
		return errors.Join(fmt.Errorf("make a replica of %s: %w", path, err), unmount(place, unix.MNT_DETACH))
	}
	return m.mountOver(replica, path)
}

func bindInto(dir int, name, source string) error {
	info, err := os.Lstat(source)
	switch {
	case err != nil:
	case info.Mode().Type() == fs.ModeSymlink:
		return copyLink(source, dir, name)
	case info.IsDir():
		err = unix.Mkdirat(dir, name, 0o755)
	default:
		err = unix.Mknodat(dir, name, unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return err
	}
	tree, err := cloneOf(source)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return unix.MoveMount(tree, "", dir, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
