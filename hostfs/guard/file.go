package guard

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs/gitdir"
	"realm/hostfs/watch"
	"realm/spec"
)

// identity follows a file through renames. Its birth time tells it from a
// later file that was given the same inode number.
type identity struct {
	dev, ino uint64
	born     int64
}

// stamp changes whenever a file does.
type stamp struct {
	changed int64
	size    uint64
}

// file is a path's status.
type file struct {
	id    identity
	stamp stamp
	kind  fs.FileMode
	links uint32
}

func (f file) isDir() bool     { return f.kind == fs.ModeDir }
func (f file) isRegular() bool { return f.kind == 0 }
func (f file) isLink() bool    { return f.kind == fs.ModeSymlink }

// open reaches path from its tree's descriptor, through no link.
func (g *Guard) open(path string, flags int) (int, error) {
	t := g.treeOf(path)
	if t == nil {
		return -1, unix.ENOENT
	}
	return watch.Open(t.fd, relative(t.base, path), flags)
}

func (g *Guard) stat(path string) (file, error) {
	fd, err := g.open(path, unix.O_PATH)
	if err != nil {
		return file{}, err
	}
	defer unix.Close(fd)
	var st unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st); err != nil {
		return file{}, err
	}
	nanoseconds := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return file{
		id:    identity{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino, nanoseconds(st.Btime)},
		stamp: stamp{nanoseconds(st.Ctime), st.Size},
		kind:  watch.TypeOf(uint32(st.Mode)), links: st.Nlink,
	}, nil
}

func (g *Guard) exists(path string) bool {
	_, err := g.stat(path)
	return err == nil
}

func byDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// openRegular looks before it opens, since opening a FIFO or device has effects.
func (g *Guard) openRegular(path string) (*os.File, error) {
	fd, err := g.open(path, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, fs.ErrInvalid
	}
	// Without O_NONBLOCK, a lease that a command holds would stall the open.
	return os.OpenFile(byDescriptor(fd), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// read returns a whole regular file of at most limit bytes.
func (g *Guard) read(path string, limit int64) ([]byte, error) {
	return gitdir.Read(folder{g, filepath.Dir(path)}, filepath.Base(path), limit)
}

func (g *Guard) head(path string) ([]byte, error) {
	f, err := g.openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, spec.HeadBytes))
}

func (g *Guard) list(path string) ([]fs.DirEntry, error) {
	fd, err := g.open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	return dir.ReadDir(-1)
}

// folder lets package gitdir read below a path.
type folder struct {
	g    *Guard
	path string
}

func (f folder) Open(name string) (*os.File, error) { return f.g.openRegular(f.path + "/" + name) }

func (f folder) List(name string) (names []string) {
	entries, _ := f.g.list(f.path + "/" + name)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

const maxHops = 40

// route follows unsafePath from the folder dir as the host's programs would.
// It returns each link that it passes, and last where it ends, which need not exist.
func route(dir, unsafePath string) (hops []string) {
	for rest := unsafePath; rest != ""; {
		if rest[0] == '/' {
			dir = "/"
		}
		var name string
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		rest = strings.TrimLeft(rest, "/")
		next := filepath.Join(dir, name)
		if target, err := os.Readlink(next); err != nil {
			dir = next
		} else if hops = append(hops, next); len(hops) > maxHops {
			return hops
		} else {
			rest = target + "/" + rest
		}
	}
	return append(hops, dir)
}

func destination(dir, unsafePath string) string {
	hops := route(dir, unsafePath)
	return hops[len(hops)-1]
}

// unlock gives the owner the permission bits on a folder, and search
// permission on those that lead to it. A command owns what it makes, and could
// otherwise close it to the guard while the host's git still finds its way in.
func (g *Guard) unlock(path string, bits uint32) (changed bool) {
	if dir := filepath.Dir(path); g.treeOf(dir) != nil {
		changed = g.unlock(dir, unix.S_IXUSR)
	}
	fd, err := g.open(path, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return changed
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&bits == bits {
		return changed
	}
	return unix.Chmod(byDescriptor(fd), st.Mode&0o7777|bits) == nil || changed
}

func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return os.Getenv("HOME") + "/" + rest
	}
	return path
}
