package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/profile"
)

// maxRootfsEntries bounds the mounts that a rootfs can ask for. Debian's takes
// about a hundred.
const maxRootfsEntries = 2000

// notFromRootfs are the sandbox's own, or hold what a used root has gathered
// of its users and services.
var notFromRootfs = []string{"/dev", "/proc", "/sys", "/run", "/tmp", "/home", "/root", "/mnt", "/media", "/boot", spec.OwnDir}

// borrow fills in the system from another distribution's unpacked root, which
// is not trusted. It is never the container's root: its entries are bound one by
// one around the paths that are taken, so none of its links can stand in the way
// of a mount or of one of Realm's files. Links are copied, never followed, and
// the shim reads none of its files.
func (s *system) borrow(own []profile.Bind) error {
	if linkedDynamically() {
		return spec.Errorf(spec.SandboxStartFailed, "this realm-shim would load its libraries from the rootfs").WithHint("build it with `make build`, which links it statically")
	}
	b := borrower{system: s, taken: slices.Clone(notFromRootfs)}
	for _, n := range s.nodes {
		b.taken = append(b.taken, n.Path)
	}
	for _, bind := range own {
		b.taken = append(b.taken, bind.Target)
	}
	err := b.fill("/")
	if err == nil && !s.holdsAny("/bin", "/usr") {
		err = fmt.Errorf("%s has neither bin nor usr", s.rootfs)
	}
	if err != nil {
		return spec.Errorf(spec.SandboxStartFailed, "cannot use the rootfs: %w", err).WithHint("set rootfs to the folder that a distribution was unpacked in")
	}
	return nil
}

// linkedDynamically asks the kernel whether it loaded an interpreter for this
// program. The supervisor is this program, and starts before it is fully confined.
func linkedDynamically() bool {
	const atBase = 7
	vector, err := unix.Auxv()
	return err != nil || slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == atBase && entry[1] != 0 })
}

type borrower struct {
	*system
	taken   []string
	entries int
}

func (b *borrower) fill(dir string) error {
	entries, err := os.ReadDir(filepath.Join(b.rootfs, dir))
	if err != nil {
		return err
	}
	if b.entries += len(entries); b.entries > maxRootfsEntries {
		return fmt.Errorf("%s has over %d entries at its top and in /etc and /var", b.rootfs, maxRootfsEntries)
	}
	for _, entry := range entries {
		if err := b.place(filepath.Join(dir, entry.Name()), entry.Type()); err != nil {
			return err
		}
	}
	return nil
}

func (b *borrower) place(path string, kind fs.FileMode) error {
	source := filepath.Join(b.rootfs, path)
	switch {
	// libcontainer passes paths as JSON, in which two such names could become one.
	case !utf8.ValidString(path):
	case slices.Contains(b.taken, path):
	case slices.ContainsFunc(b.taken, func(taken string) bool { return spec.Within(taken, path) }):
		if kind.IsDir() {
			return b.fill(path)
		}
	case kind == fs.ModeSymlink:
		target, err := os.Readlink(source)
		b.link(path, target)
		return err
	case kind.IsDir(), kind.IsRegular():
		b.binds = append(b.binds, profile.Bind{Source: source, Target: path})
		return b.hideEndpoints(source)
	}
	return nil
}

// hideEndpoints finds sockets and FIFOs, which a read-only mount leaves open to
// whatever serves them on the host.
func (b *borrower) hideEndpoints(source string) error {
	return filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		// A folder that cannot be listed may still be passed through.
		if errors.Is(err, fs.ErrPermission) || err == nil && entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 {
			b.masks = append(b.masks, spec.Mask{Path: path[len(b.rootfs):], Kind: spec.MaskHide})
			return nil
		}
		return err
	})
}

// holdsAny reports whether the system has one of the paths. The answer picks a
// default or a message, and grants nothing.
func (s *system) holdsAny(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		_, err := os.Lstat(s.rootfs + path)
		return err == nil
	})
}
