// Package graft adds a host's file, folder or layer to a live container, and takes
// one out. Each step is a short-lived child of the shim: unlike the mounter, it
// must see the host's paths before it joins the container's mount namespace.
// It trusts the shim, and no name in the container.
//
// A tree passes through Aside on its way in, to be masked where no command can
// look. It may stay there on its way out: unmounting it by force would take its
// masks off for a command that still has it open.
package graft

import "C" // for enter.c

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/profile"
)

// Aside has mode 0 on the read-only root.
const Aside = spec.OwnDir + "/aside"

// The child's descriptors: the container's mount namespace, and the user
// namespace that owns it.
const mountsFD, ownerFD = 3, 4

// stepLimit allows for a source on a slow network file system.
const stepLimit = 30 * time.Second

// Verb is what a step does.
type Verb int

// The verbs.
const (
	// Stage puts the source at Place.
	Stage Verb = iota
	// Reveal moves it from Place to the target.
	Reveal
	// Withdraw unmounts the target, or if it is masked or in use, makes it
	// read-only and moves it to Place.
	Withdraw
	// Discard unmounts Place, which no command may have open.
	Discard
	// Merge lays the source, if there is one, over the system, in place of Earlier.
	Merge
)

// Step is one child's work.
type Step struct {
	Verb Verb
	Bind profile.Bind
	// Place is directly in Aside.
	Place string
	// For Merge: Tops are the source's folders to show, and Keep the mounts to leave as they are.
	Tops, Keep []string
	Earlier    []Addition
}

// Do performs a step on the container of the process pid.
func Do(pid int, step Step) error { return do(pid, step, nil) }

func do(pid int, step Step, stdout io.Writer) error {
	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return err
	}
	defer mounts.Close()
	ownerNS, err := unix.IoctlRetInt(int(mounts.Fd()), unix.NS_GET_USERNS)
	if err != nil {
		return err
	}
	owner := os.NewFile(uintptr(ownerNS), "user namespace")
	defer owner.Close()
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(step); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), stepLimit)
	defer cancel()
	child := exec.CommandContext(ctx, "/proc/self/exe", "graft")
	child.Args[0], child.Env, child.Stdin, child.ExtraFiles = "realm-shim", []string{"GOMAXPROCS=1"}, &input, []*os.File{mounts, owner}
	var stderr bytes.Buffer
	child.Stdout, child.Stderr = stdout, &stderr
	err = child.Run()
	if said := bytes.TrimSpace(bytes.TrimPrefix(stderr.Bytes(), []byte("realm-shim:"))); err != nil && len(said) > 0 {
		return errors.New(string(said))
	}
	return err
}

// Run is the child. It must have its thread locked, since only that thread
// changes namespace. It leaves descriptors for its exit to close.
func Run(input io.Reader) error {
	var s Step
	if err := gob.NewDecoder(input).Decode(&s); err != nil {
		return err
	}
	switch s.Verb {
	case Stage:
		return s.stage()
	case Merge:
		return s.merge()
	}
	if err := enter(); err != nil {
		return err
	}
	switch s.Verb {
	case Reveal:
		return s.reveal()
	case Withdraw:
		return s.withdraw()
	}
	s.dropShadow()
	return unmount(s.Place, unix.MNT_DETACH)
}

func (s Step) stage() error {
	// An ordinary user may clone only from a mount namespace of their own.
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("copy the host's mounts: %w", err)
	}
	tree, err := s.clone()
	if err != nil {
		return err
	}
	if err := enter(); err != nil {
		return err
	}
	if err := attach(tree, s.Place); err != nil || !s.Bind.Writable {
		return err
	}
	// The second view, where folders are pinned. See profile.Shadow.
	shadow, err := unix.OpenTree(tree, "", wholeTree|unix.OPEN_TREE_CLONE)
	if err != nil {
		return err
	}
	if err := restrict(shadow, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	return attach(shadow, profile.Shadow+s.Bind.Target)
}

// clone gives the tree the options that the profile gives a bind.
func (s Step) clone() (int, error) {
	source, err := open(s.Bind.Source)
	if err != nil {
		return -1, err
	}
	if kind := stat(source).Mode & unix.S_IFMT; kind != unix.S_IFDIR && kind != unix.S_IFREG {
		return -1, errors.New("it is not a file or a folder")
	}
	tree, err := unix.OpenTree(source, "", wholeTree|unix.OPEN_TREE_CLONE)
	if err != nil {
		return -1, err
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if !s.Bind.Writable {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if s.Bind.Idmap {
		attr.Attr_set, attr.Userns_fd = attr.Attr_set|unix.MOUNT_ATTR_IDMAP, ownerFD
	}
	return tree, restrict(tree, attr)
}

// enter joins the container's mount namespace, as one who can make files there.
func enter() error {
	if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(mountsFD, unix.CLONE_NEWNS)); err != nil {
		return fmt.Errorf("enter the container's mount namespace: %w", err)
	}
	unix.Umask(0)
	var root unix.Stat_t
	if err := unix.Stat("/", &root); err != nil || int(root.Uid) == os.Geteuid() {
		return err
	}
	// The host's root has no id in the container, so it could make no file there. Take the ids of
	// the root folder's owner. Setfsuid drops the capabilities over files, so set them again.
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	return errors.Join(unix.Capget(&header, &sets[0]), unix.Setfsgid(int(root.Gid)), unix.Setfsuid(int(root.Uid)), unix.Capset(&header, &sets[0]))
}

func (s Step) reveal() error {
	tree, err := open(s.Place)
	if err != nil {
		return err
	}
	if err := shelter(s.Bind.Target); err != nil {
		return err
	}
	return attach(tree, s.Bind.Target)
}

func (s Step) withdraw() error {
	if err := unmount(s.Bind.Target, 0); errors.Is(err, unix.EBUSY) {
		if err := s.park(); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	s.dropShadow()
	removeMountPoint(s.Bind.Target)
	return nil
}

func (s Step) park() error {
	tree, err := open(s.Bind.Target)
	if err != nil {
		return err
	}
	// The kernel refuses this while any file in the tree is open for writing.
	if err := restrict(tree, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); errors.Is(err, unix.EBUSY) {
		return errors.New("a command has a file in it open for writing")
	} else if err != nil {
		return err
	}
	return attach(tree, s.Place)
}

// dropShadow unmounts the tree's second view. Detaching is safe, since no command can have a file open there.
func (s Step) dropShadow() {
	if shadow := profile.Shadow + s.Bind.Target; s.Bind.Writable && unmount(shadow, unix.MNT_DETACH) == nil {
		removeMountPoint(shadow)
	}
}

// unmount names the mount from its parent folder, because umount takes only a path.
func unmount(unsafePath string, flags int) error {
	parent, err := open(filepath.Dir(unsafePath))
	if err == nil {
		err = unix.Fchdir(parent)
	}
	if err != nil {
		return err
	}
	return unix.Unmount(filepath.Base(unsafePath), flags|unix.UMOUNT_NOFOLLOW)
}
