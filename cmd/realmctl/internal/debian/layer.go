package debian

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"realm/internal/packages"
	"realm/spec"
)

// All of a workspace's packages together stay below these. The whole of TeX
// Live takes 8 GiB in 250,000 files.
const (
	maxBytes   = 16 << 30
	maxEntries = 1_000_000
)

// maxLeftOut are named for each package.
const maxLeftOut = 8

// layer is a folder that will be laid over a system. It gets only folders,
// regular files and links, with one of two modes, and with no owner, extended
// attribute or device, which is how overlayfs is told to hide or redirect a file.
type layer struct {
	root *os.Root
	// system is the folder of the system below.
	system string
	// made holds the layer's folders.
	made           map[string]bool
	bytes, entries int64
}

func openLayer(dir, system string) (*layer, error) {
	if err := os.Chmod(dir, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &layer{root: root, system: system, made: map[string]bool{".": true}}, err
}

// resolveIn follows the links of a path as they lead in the tree at root. Below
// a folder that is closed to the user, it follows none.
func resolveIn(root, unsafePath string) (string, error) {
	path, err := securejoin.SecureJoin(root, unsafePath)
	if errors.Is(err, fs.ErrPermission) {
		return unsafePath, nil
	}
	return filepath.Join("/", strings.TrimPrefix(path, root)), err
}

// folder returns where the layer keeps a folder's content, or "" if it keeps
// none. Like dpkg, it follows the system's links, so /lib is usr/lib where the
// system has merged the two: a folder in the layer would hide the link.
func (l *layer) folder(unsafePath string) (string, error) {
	path, err := resolveIn(l.system, unsafePath)
	if err == nil {
		path, err = resolveIn(l.root.Name(), path)
	}
	if err != nil {
		return "", err
	}
	if top, _, _ := strings.Cut(path[1:], "/"); !slices.Contains(packages.TopFolders, top) {
		return "", nil
	}
	return path[1:], nil
}

// file is folder for a path whose last name is not followed.
func (l *layer) file(unsafePath string) (string, error) {
	dir, err := l.folder(filepath.Dir(unsafePath))
	if dir == "" {
		return "", err
	}
	return filepath.Join(dir, filepath.Base(unsafePath)), nil
}

// mkdir passes over the umask, since root's commands run as another user.
func (l *layer) mkdir(dir string) error {
	if l.made[dir] {
		return nil
	}
	if err := errors.Join(l.mkdir(filepath.Dir(dir)), l.count(0)); err != nil {
		return err
	}
	if err := l.root.Mkdir(dir, 0o755); err != nil {
		return err
	}
	l.made[dir] = true
	return l.root.Chmod(dir, 0o755)
}

func (l *layer) count(size int64) error {
	if l.entries++; l.entries > maxEntries || size > maxBytes-l.bytes {
		return spec.Errorf(spec.LimitExceeded, "the workspace's packages would have over %d GiB or %d files", maxBytes>>30, maxEntries)
	}
	l.bytes += size
	return nil
}

func absolute(unsafeName string) (string, error) {
	if slices.Contains(strings.Split(unsafeName, "/"), "..") {
		return "", spec.Errorf(spec.PathEscape, "the name %.200q leads out of the package", unsafeName)
	}
	return filepath.Join("/", unsafeName), nil
}

// extract unpacks a package's files, and notes in p what it leaves out.
func (l *layer) extract(data io.Reader, p *packages.Package) error {
	for archive := tar.NewReader(data); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		path, err := absolute(h.Name)
		if err == nil {
			err = l.count(h.Size)
		}
		if err != nil {
			return err
		}
		why, err := l.add(path, h, archive)
		if err != nil {
			return err
		}
		if why != "" && len(p.LeftOut) < maxLeftOut {
			p.LeftOut = append(p.LeftOut, fmt.Sprintf("%.200s: %s", path, why))
		}
	}
}

// add returns what it left out of an entry, if anything.
func (l *layer) add(unsafePath string, h *tar.Header, content io.Reader) (leftOut string, err error) {
	if h.Typeflag == tar.TypeDir {
		dir, err := l.folder(unsafePath)
		if dir == "" {
			return "", err
		}
		return "", l.mkdir(dir)
	}
	if !slices.Contains([]byte{tar.TypeReg, tar.TypeSymlink, tar.TypeLink}, h.Typeflag) {
		return "a device or other special file", nil
	}
	name, err := l.file(unsafePath)
	if name == "" {
		return "outside the system's folders", err
	}
	if below, err := os.Lstat(filepath.Join(l.system, name)); l.made[name] || err == nil && below.IsDir() {
		return "a folder has its name", nil
	}
	if err := l.mkdir(filepath.Dir(name)); err != nil {
		return "", err
	}
	// Writing over it would change its other names too.
	if err := l.root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	switch h.Typeflag {
	case tar.TypeSymlink:
		return "", l.root.Symlink(h.Linkname, name)
	case tar.TypeLink:
		return "", l.hardLink(h.Linkname, name)
	}
	f, err := l.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	mode := fs.FileMode(0o644)
	if h.Mode&0o111 != 0 {
		mode = 0o755
	}
	if h.Mode&0o6000 != 0 {
		leftOut = "its setuid or setgid bit"
	}
	_, err = io.Copy(f, content)
	// Python, Guile and Emacs trust a compiled file by its source's time.
	return leftOut, errors.Join(err, f.Chmod(mode), f.Close(), l.root.Chtimes(name, h.ModTime, h.ModTime))
}

func (l *layer) hardLink(unsafeTarget, name string) error {
	target, err := absolute(unsafeTarget)
	if err == nil {
		target, err = l.file(target)
	}
	if err == nil && (target == "" || l.root.Link(target, name) != nil) {
		err = spec.Errorf(spec.PathEscape, "/%s is a hard link to %.200q, which the packages do not hold", name, unsafeTarget)
	}
	return err
}

// has reports whether the layer holds something at a path.
func (l *layer) has(unsafePath string) bool {
	name, _ := l.file(unsafePath)
	_, err := l.root.Lstat(name)
	return err == nil
}

// link makes a link where neither the layer nor the system has anything, and reports whether it did.
func (l *layer) link(unsafePath, target string) bool {
	name, _ := l.file(unsafePath)
	_, err := os.Lstat(filepath.Join(l.system, name))
	return err != nil && l.mkdir(filepath.Dir(name)) == nil && l.count(0) == nil && l.root.Symlink(target, name) == nil
}

// linkLibraries stands in for ldconfig. The loader searches the usual folders
// by itself, but those of ld.so.conf.d only through its cache, which is the system's.
func (l *layer) linkLibraries() {
	files, _ := fs.Glob(l.root.FS(), "etc/ld.so.conf.d/*.conf")
	for _, file := range files {
		text, _ := packages.ReadIn(l.root.Name(), file, 1<<20)
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); !filepath.IsAbs(line) {
				continue
			}
			dir, _ := l.folder(line)
			entries, _ := fs.ReadDir(l.root.FS(), dir)
			for _, entry := range entries {
				if strings.Contains(entry.Name(), ".so") {
					l.link("/usr/lib/"+entry.Name(), filepath.Join("/", dir, entry.Name()))
				}
			}
		}
	}
}
