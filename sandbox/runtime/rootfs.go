package runtime

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"

	"realm/sandbox/egress"
	"realm/spec"
	"realm/spec/profile"
)

// resolveInRoot follows the image's links in a path, as a process inside would.
func resolveInRoot(rootfs, unsafePath string) (string, error) {
	path, err := securejoin.SecureJoin(rootfs, unsafePath)
	return filepath.Join("/", strings.TrimPrefix(path, rootfs)), err
}

// fitToRoot makes a mount point in the image for each mount that hardening added, that is, each
// one not in given. libcontainer would make it as the container's root user, who in a user
// namespace may have no right to.
func fitToRoot(s *specs.Spec, given []specs.Mount) error {
	root, err := os.OpenRoot(s.Root.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	isGiven := func(path string) bool {
		return slices.ContainsFunc(given, func(m specs.Mount) bool { return m.Destination == path })
	}
	var kept []specs.Mount
	onMount := func(path string) bool {
		return slices.ContainsFunc(kept, func(m specs.Mount) bool { return spec.Within(path, m.Destination) })
	}
	for _, m := range s.Mounts {
		if isGiven(m.Destination) || onMount(m.Destination) {
			kept = append(kept, m)
			continue
		}
		path, err := resolveInRoot(s.Root.Path, m.Destination)
		if err != nil {
			return err
		}
		if profile.IsBind(m) {
			// If this fails, libcontainer tries too, and says why it cannot.
			_ = makeMountPoint(root, path, m.Destination != egress.ResolvConfPath)
			kept = append(kept, m)
			continue
		}
		// The remaining mounts are scratch space. Drop one if its path leads into another mount
		// or a kernel folder, or if the image cannot be written.
		if isGiven(path) || onMount(path) || profile.KernelPath(path) {
			continue
		}
		if err := makeMountPoint(root, path, true); !errors.Is(err, syscall.EROFS) && !errors.Is(err, fs.ErrPermission) {
			m.Destination = path
			kept = append(kept, m)
		}
	}
	s.Mounts = kept
	return nil
}

// makeMountPoint makes path and its missing parents, owned by the owner of the image's root
// folder. An engine cannot commit a layer that holds an id from outside the container's map.
func makeMountPoint(root *os.Root, path string, isDir bool) error {
	name := "." + path
	if _, err := root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeMountPoint(root, filepath.Dir(path), true); err != nil {
		return err
	}
	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	if isDir {
		err = root.Mkdir(name, 0o755)
	} else {
		err = root.WriteFile(name, nil, 0o755)
	}
	if err != nil {
		return err
	}
	// Errors are ignored: the mount needs neither mode nor owner, and a rootless engine may lack
	// the owner's id.
	owner := top.Sys().(*syscall.Stat_t)
	_, _ = root.Chmod(name, 0o755), root.Lchown(name, int(owner.Uid), int(owner.Gid))
	return nil
}
