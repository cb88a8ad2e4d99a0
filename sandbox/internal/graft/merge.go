package graft

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"realm/spec"
)

// This file lays a layer of files over the container's system, in the fewest
// mounts that hide no other:
//   - A folder with no mount below it gets a read-only overlay.
//   - A folder of the root, which is in memory, gets the names that it lacks.
//   - Any other folder is descended into, after being replaced by a replica if
//     the layer adds a name to it. An overlay there would hide the mounts below,
//     and the kernel refuses one if those are the host's.

// Addition is a mount, link or folder that a Merge made.
type Addition struct {
	Path string
	// Mounts counts the mounts at and below it, if it is one.
	Mounts int
	// New says that nothing had the name before.
	New bool
}

// linkedTrees are where the root's own links lead: /etc/x to the copy of the
// host's public files, or to the image's /etc/x. Any other link is not followed.
var linkedTrees = []string{spec.OwnDir, spec.OwnDir + "/image"}

// Pinned ends the error of a merge that changed nothing, since taking the earlier
// one back would take another mount with it.
const Pinned = "something has been mounted or unmounted since it was laid"

// DoMerge runs a Merge step. It returns what is in place, even after an error,
// for the next step's Earlier.
func DoMerge(pid int, step Step) (made []Addition, err error) {
	var out bytes.Buffer
	err = do(pid, step, &out)
	return made, errors.Join(err, gob.NewDecoder(&out).Decode(&made))
}

type merger struct {
	Step
	// proc is the host's /proc. The container's does not know this process.
	proc int
	// root is the id of the root's mount, and mounts the places of the mounts before the merge.
	root   uint64
	mounts []string
	made   []Addition
}

func (s Step) merge() error {
	m := &merger{Step: s, made: s.Earlier}
	err := m.run()
	if len(m.made) > 0 && len(m.Earlier) == 0 {
		err = errors.Join(err, m.readMounts())
		for i, a := range m.made {
			if slices.Contains(m.mounts, a.Path) {
				m.made[i].Mounts = m.mountsWithin(a.Path)
			}
		}
	}
	return errors.Join(err, gob.NewEncoder(os.Stdout).Encode(m.made))
}

func (m *merger) run() (err error) {
	if m.proc, err = unix.Open("/proc", unix.O_PATH, 0); err != nil {
		return err
	}
	// An overlay reads with its maker's groups, so root gives up its own. An
	// ordinary user may not, and has only those that commands have too.
	if err := unix.Setgroups(nil); err != nil && !errors.Is(err, unix.EPERM) {
		return err
	}
	if m.Bind.Source == "" {
		if err := enter(); err != nil {
			return err
		}
		return m.takeBack()
	}
	if err := m.stage(); err != nil {
		return err
	}
	// The overlays and binds keep their own hold on the layer.
	defer unmount(m.Place, unix.MNT_DETACH) //nolint:errcheck // No command can reach it.
	if err := cmp.Or(m.takeBack(), m.readMounts()); err != nil {
		return err
	}
	root, err := open("/")
	if err != nil {
		return err
	}
	m.root = stat(root).Mnt_id
	for _, top := range m.Tops {
		if info, err := os.Lstat(m.Place + "/" + top); err == nil && info.IsDir() {
			if err := m.addToRoot(m.Place+"/"+top, "/"+top, fs.ModeDir); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *merger) readMounts() error {
	fd, err := unix.Openat(m.proc, "thread-self/mountinfo", unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), "mountinfo")
	defer f.Close()
	all, err := mountinfo.GetMountsFromReader(f, nil)
	m.mounts = nil
	for _, mount := range all {
		m.mounts = append(m.mounts, mount.Mountpoint)
	}
	return err
}

func (m *merger) mountsWithin(dir string) (n int) {
	for _, path := range m.mounts {
		if spec.Within(path, dir) {
			n++
		}
	}
	return n
}

// takeBack removes the earlier merge. A command that has one of its files open keeps that file.
func (m *merger) takeBack() error {
	if err := m.readMounts(); err != nil {
		return err
	}
	for _, a := range m.Earlier {
		if a.Mounts > 0 && m.mountsWithin(a.Path) != a.Mounts {
			return fmt.Errorf("in %s, %s", a.Path, Pinned)
		}
	}
	for _, a := range slices.Backward(m.Earlier) {
		if a.Mounts > 0 {
			if err := unmount(a.Path, unix.MNT_DETACH); err != nil {
				return fmt.Errorf("unmount %s: %w", a.Path, err)
			}
		}
		if a.New {
			// A folder stays if a mount has been made in it since.
			_ = inRoot(a.Path, func(dir int, name string) error {
				return errors.Join(unix.Unlinkat(dir, name, 0), unix.Unlinkat(dir, name, unix.AT_REMOVEDIR))
			})
		}
		m.made = m.made[:len(m.made)-1]
	}
	m.Earlier, m.made = nil, nil
	return nil
}

// inRoot lets change alter a name in a folder of the read-only root.
func inRoot(path string, change func(dir int, name string) error) error {
	parent, err := open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	view, err := writableView(parent, path)
	if err != nil {
		return err
	}
	defer unix.Close(view)
	return change(view, filepath.Base(path))
}

func (m *merger) kept(path string) bool {
	return slices.ContainsFunc(m.Keep, func(dir string) bool { return spec.Within(path, dir) })
}

// addToRoot shows source at a path in one of the root's in-memory folders. A file that is
// there already stays, so that a layer cannot replace Realm's own /etc/passwd and the like.
func (m *merger) addToRoot(source, path string, kind fs.FileMode) error {
	there, err := os.Lstat(path)
	switch {
	case err == nil && !kind.IsDir():
		return nil
	case err == nil && there.IsDir():
		return m.folder(source, path)
	case err == nil:
		target, _ := os.Readlink(path)
		if tree, ok := strings.CutSuffix(target, path); ok && slices.Contains(linkedTrees, tree) && isFolder(target) {
			return m.folder(source, target)
		}
		return nil
	}
	m.made = append(m.made, Addition{Path: path, New: true})
	switch {
	case kind == fs.ModeSymlink:
		return inRoot(path, func(dir int, name string) error { return copyLink(source, dir, name) })
	case filepath.Dir(path) == "/":
		// Make a top folder such as /opt in the root itself, not as a read-only mount, so that
		// a later grant can make its mount point there.
		if _, err := makePoint(path, unix.S_IFDIR); err != nil {
			return err
		}
		return m.folder(source, path)
	}
	tree, err := cloneOf(source)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attach(tree, path)
}

func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// folder merges source into the folder at path.
func (m *merger) folder(source, path string) error {
	entries, err := os.ReadDir(source)
	if err != nil || len(entries) == 0 || m.kept(path) {
		return err
	}
	dir, err := open(path)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if stat(dir).Mnt_id == m.root {
		for _, entry := range entries {
			if err := m.addToRoot(source+"/"+entry.Name(), path+"/"+entry.Name(), entry.Type()); err != nil {
				return err
			}
		}
		return nil
	}
	if !slices.ContainsFunc(m.mounts, func(mount string) bool { return mount != path && spec.Within(mount, path) }) {
		return m.overlay(source, dir, path)
	}
	var shared, added []string
	for _, entry := range entries {
		switch below := path + "/" + entry.Name(); {
		case entry.IsDir() && isFolder(below):
			shared = append(shared, entry.Name())
		case m.mountsWithin(below) == 0:
			added = append(added, entry.Name())
		}
	}
	if len(added) > 0 {
		if err := m.replicate(source, path, added); err != nil {
			return err
		}
	}
	for _, name := range shared {
		if err := m.folder(source+"/"+name, path+"/"+name); err != nil {
			return err
		}
	}
	return nil
}
