package hostfs

import (
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// Place is a name in the workspace, held by descriptors: one for what was there
// when it was opened, and one for its folder. Nothing done through it follows a
// link, whatever happens to the names meanwhile. It applies no path rule by
// itself. Stat is not updated by changes. Close must follow.
type Place struct {
	// Path is free of links and relative to the workspace, which itself is ".".
	Path string
	// Stat is nil if nothing is there.
	Stat *unix.Stat_t

	w  *Workspace
	fd int
	// dir is the nearest folder above that exists, and missing the names from
	// there down to the parent.
	dir     int
	missing []string
	// borrowed says that dir belongs to the Place that this is a Child of.
	borrowed bool
	observer Observer
}

// At opens a clean relative path as it stands: a link among its parents is
// PathEscape, and one at its end is the object.
func (w *Workspace) At(rel string) (*Place, error) {
	if !filepath.IsLocal(rel) || path.Clean(rel) != rel {
		return nil, spec.Errorf(spec.PathEscape, "%.256q is not a clean path within the workspace", rel)
	}
	p := &Place{Path: rel, w: w, fd: -1, dir: -1}
	for above := path.Dir(rel); p.dir < 0; above = path.Dir(above) {
		fd, stat, err := hold(int(w.pin.Fd()), above)
		switch {
		case err != nil:
			return nil, failure(rel, err)
		case stat == nil && above == ".":
			return nil, failure(rel, unix.ENOENT)
		case stat == nil:
		case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
			p.dir = fd
			continue
		case stat.Mode&unix.S_IFMT == unix.S_IFLNK:
			unix.Close(fd)
			return nil, failure(rel, unix.ELOOP)
		default:
			unix.Close(fd)
		}
		p.missing = slices.Insert(p.missing, 0, path.Base(above))
	}
	if len(p.missing) > 0 {
		return p, nil
	}
	return p.take()
}

// Child opens an entry of a folder. It must be closed before p is.
func (p *Place) Child(name string) (*Place, error) {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return nil, spec.Errorf(spec.PathEscape, "%.256q is not a name in a folder", name)
	}
	return (&Place{Path: path.Join(p.Path, name), w: p.w, dir: p.fd, borrowed: true, observer: p.observer}).take()
}

func (p *Place) take() (_ *Place, err error) {
	if p.fd, p.Stat, err = hold(p.dir, p.name()); err != nil {
		p.Close()
		return nil, failure(p.Path, err)
	}
	return p, nil
}

// Close releases the descriptors.
func (p *Place) Close() {
	if p.fd >= 0 {
		unix.Close(p.fd)
	}
	if p.dir >= 0 && !p.borrowed {
		unix.Close(p.dir)
	}
	p.fd, p.dir = -1, -1
}

func (p *Place) name() string { return path.Base(p.Path) }

// Is reports whether something of a type such as unix.S_IFREG is there.
func (p *Place) Is(kind uint32) bool { return p.Stat != nil && p.Stat.Mode&unix.S_IFMT == kind }

// Object describes the place to a Judge. It is valid until Close.
func (p *Place) Object() Object {
	return Object{Path: p.Path, Stat: p.Stat, Head: sync.OnceValue(func() []byte {
		f, err := p.Open()
		if err != nil {
			return nil
		}
		defer f.Close()
		return head(f)
	})}
}

func head(f *os.File) []byte {
	// What cannot be read here cannot be read by the caller either.
	data, _ := io.ReadAll(io.NewSectionReader(f, 0, spec.HeadBytes))
	return data
}

// Require fails unless something of the given type is there.
func (p *Place) Require(kind uint32) error {
	switch {
	case p.Stat == nil:
		return spec.Errorf(spec.NotFound, "%q does not exist", p.Path)
	case !p.Is(kind):
		return spec.Errorf(spec.WrongFileType, "%q is %s, not %s", p.Path, describe(p.Stat.Mode), describe(kind))
	}
	return nil
}

func describe(mode uint32) string {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return "a regular file"
	case unix.S_IFDIR:
		return "a folder"
	case unix.S_IFLNK:
		return "a link"
	case unix.S_IFIFO:
		return "a FIFO"
	case unix.S_IFSOCK:
		return "a socket"
	}
	return "a device"
}

// byDescriptor names the very object that fd holds, which its own name may
// have ceased to do.
func byDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Open opens a regular file for reading.
func (p *Place) Open() (*os.File, error) { return p.reopen(unix.S_IFREG) }

func (p *Place) reopen(kind uint32) (*os.File, error) {
	if err := p.Require(kind); err != nil {
		return nil, err
	}
	// Without O_NONBLOCK, a command's lease on the file would stall the open.
	f, err := os.OpenFile(byDescriptor(p.fd), os.O_RDONLY|unix.O_NONBLOCK, 0)
	return f, failure(p.Path, err)
}

// Entries returns a folder's entries, sorted by name.
func (p *Place) Entries() ([]fs.DirEntry, error) {
	f, err := p.reopen(unix.S_IFDIR)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, failure(p.Path, err)
}

// Readlink returns a link's text.
func (p *Place) Readlink() (string, error) {
	if err := p.Require(unix.S_IFLNK); err != nil {
		return "", err
	}
	target, err := readlink(p.fd)
	return target, failure(p.Path, err)
}
