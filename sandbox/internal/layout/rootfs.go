package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	securejoin "github.com/cyphar/filepath-securejoin"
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

// borrow fills in the system from the policy's rootfs.
func (s *system) borrow(own []profile.Bind) error {
	err := s.fillAround(s.taken(own, notFromRootfs...), func(path string, _ bool) error {
		source := filepath.Join(s.rootfs, path)
		s.binds = append(s.binds, profile.Bind{Source: source, Target: path})
		return s.hideEndpoints(source)
	})
	if err != nil {
		return spec.Errorf(spec.SandboxStartFailed, "cannot use the rootfs: %w", err).WithHint("set rootfs to the folder that a distribution was unpacked in")
	}
	return nil
}

// fillAround fills in the system from another distribution's unpacked root, which
// is not trusted. It is never the container's root: its entries are shown one by
// one around the paths that are taken, so none of its links can stand in the way
// of a mount or of one of Realm's files. Links are copied, never followed, and
// the shim reads none of its files. show is called for each folder and regular file.
func (s *system) fillAround(taken map[string]bool, show func(path string, isDir bool) error) error {
	b := borrower{system: s, taken: taken, show: show}
	if !s.holdsAny("/bin", "/usr") {
		return errors.New("it has neither /bin nor /usr")
	}
	return b.fill("/")
}

// linkedDynamically asks the kernel whether it loaded an interpreter for this
// program. The supervisor is built the same way, and starts before it is fully confined.
func linkedDynamically() bool {
	const atBase = 7
	vector, err := unix.Auxv()
	return err != nil || slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == atBase && entry[1] != 0 })
}

type borrower struct {
	*system
	// taken is as system.taken returns it.
	taken   map[string]bool
	show    func(path string, isDir bool) error
	entries int
}

func (b *borrower) fill(dir string) error {
	entries, err := os.ReadDir(filepath.Join(b.rootfs, dir))
	if err != nil {
		return err
	}
	if b.entries += len(entries); b.entries > maxRootfsEntries {
		return fmt.Errorf("it has over %d entries at its top, in /etc and /var, and in the folders above mounts", maxRootfsEntries)
	}
	for _, entry := range entries {
		if err := b.place(filepath.Join(dir, entry.Name()), entry.Type()); err != nil {
			return err
		}
	}
	return nil
}

func (b *borrower) place(path string, kind fs.FileMode) error {
	switch whole, some := b.taken[path]; {
	// libcontainer passes paths as JSON, in which two such names could become one.
	case !utf8.ValidString(path):
	case whole:
	case some:
		if kind.IsDir() {
			return b.fill(path)
		}
	case kind == fs.ModeSymlink:
		target, err := os.Readlink(filepath.Join(b.rootfs, path))
		b.link(path, target)
		return err
	case kind.IsDir(), kind.IsRegular():
		return b.show(path, kind.IsDir())
	}
	return nil
}

// hideEndpoints finds sockets and FIFOs, which a read-only mount leaves open to
// whatever serves them on the host.
func (s *system) hideEndpoints(source string) error {
	return filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		// A folder that cannot be listed may still be passed through.
		if errors.Is(err, fs.ErrPermission) || err == nil && entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 {
			s.masks = append(s.masks, spec.Mask{Path: path[len(s.rootfs):], Kind: spec.MaskHide})
			return nil
		}
		return err
	})
}

// holdsAny reports whether the system has one of the paths. The answer picks a
// default or a message, and grants nothing.
func (s *system) holdsAny(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		_, err := os.Lstat(filepath.Join(s.rootfs, s.resolve(filepath.Dir(path)), filepath.Base(path)))
		return err == nil
	})
}

// resolve follows links as they lead in a rootfs or an image. It returns the root for a loop.
func (s *system) resolve(path string) string {
	if s.rootfs == "" {
		return path
	}
	resolved, _ := securejoin.SecureJoin(s.rootfs, path)
	return filepath.Join("/", strings.TrimPrefix(resolved, s.rootfs))
}
