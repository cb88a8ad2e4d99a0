package debian

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"realm/cmd/realmctl/internal/unpack"
	"realm/internal/packages"
)

// limits hold for all of a workspace's packages together. The whole of TeX Live
// takes 8 GiB in 250,000 files.
var limits = unpack.Limits{Bytes: 16 << 30, Entries: 1_000_000}

// maxLeftOut are named for each package.
const maxLeftOut = 8

// layer is a folder that will be laid over a system. It decides where a package's
// entries go, and the tree writes them. So it gets no owner, extended attribute
// or device, which is how overlayfs is told to hide or redirect a file.
type layer struct {
	tree *unpack.Tree
	// dir is the tree's folder, and system that of the system below.
	dir, system string
}

func openLayer(dir, system string, limits unpack.Limits) (*layer, error) {
	tree, err := unpack.New(dir, limits)
	return &layer{tree, dir, system}, err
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
	path := unsafePath
	// A package's own link may lead through one of the system's.
	for _, root := range []string{l.system, l.dir, l.system, l.dir} {
		var err error
		if path, err = resolveIn(root, path); err != nil {
			return "", err
		}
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

// extract unpacks a package's files, and notes in p what it leaves out.
func (l *layer) extract(data io.Reader, p *packages.Package) error {
	return unpack.Each(data, func(h *tar.Header, content io.Reader) error {
		dir, name, err := unpack.Split(h.Name)
		if err != nil {
			return err
		}
		keep, leftOut, err := l.place(dir+name, h)
		if leftOut != "" && len(p.LeftOut) < maxLeftOut {
			p.LeftOut = append(p.LeftOut, fmt.Sprintf("%.200s: %s", dir+name, leftOut))
		}
		if err != nil {
			return err
		} else if !keep {
			return l.tree.Skip(h)
		}
		return l.tree.Put(h, content)
	})
}

// place changes an entry's names to those that it has in the layer, and says what is left out of it.
func (l *layer) place(unsafePath string, h *tar.Header) (keep bool, leftOut string, err error) {
	if h.Typeflag == tar.TypeDir {
		h.Name, err = l.folder(unsafePath)
		return h.Name != "", "", err
	}
	if !slices.Contains([]byte{tar.TypeReg, tar.TypeSymlink, tar.TypeLink}, h.Typeflag) {
		return false, "a device or other special file", nil
	}
	if h.Name, err = l.file(unsafePath); h.Name == "" {
		return false, "outside the system's folders", err
	}
	for _, root := range []string{l.dir, l.system} {
		if info, err := os.Lstat(filepath.Join(root, h.Name)); err == nil && info.IsDir() {
			return false, "a folder has its name", nil
		}
	}
	if h.Typeflag == tar.TypeReg && h.Mode&0o6000 != 0 {
		leftOut = "its setuid or setgid bit"
	}
	if h.Typeflag == tar.TypeLink {
		dir, name, err := unpack.Split(h.Linkname)
		if err != nil {
			return false, "", err
		}
		// The tree refuses a target that it lacks.
		target, _ := l.file(dir + name)
		h.Linkname = cmp.Or(target, h.Linkname)
	}
	return true, leftOut, nil
}

// has reports whether the layer holds something at a path.
func (l *layer) has(unsafePath string) bool {
	name, _ := l.file(unsafePath)
	_, err := os.Lstat(filepath.Join(l.dir, name))
	return name != "" && err == nil
}

// link makes a link where neither the layer nor the system has anything, and reports whether it did.
func (l *layer) link(unsafePath, target string) bool {
	name, _ := l.file(unsafePath)
	_, err := os.Lstat(filepath.Join(l.system, name))
	return err != nil && !l.has(unsafePath) && l.tree.Put(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}, nil) == nil
}

// linkLibraries stands in for ldconfig. The loader searches the usual folders
// by itself, but those of ld.so.conf.d only through its cache, which is the system's.
func (l *layer) linkLibraries() {
	for _, file := range l.list("/etc/ld.so.conf.d") {
		if !strings.HasSuffix(file, ".conf") {
			continue
		}
		text, _ := packages.ReadIn(l.dir, file, 1<<20)
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); !filepath.IsAbs(line) {
				continue
			}
			for _, library := range l.list(line) {
				if name := filepath.Base(library); strings.Contains(name, ".so") {
					l.link("/usr/lib/"+name, library)
				}
			}
		}
	}
}

// list returns the paths of what the layer has in a folder.
func (l *layer) list(unsafePath string) (paths []string) {
	dir, _ := l.folder(unsafePath)
	if dir == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(l.dir, dir))
	for _, entry := range entries {
		paths = append(paths, filepath.Join("/", dir, entry.Name()))
	}
	return paths
}
