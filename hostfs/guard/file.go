package guard

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs/gitdir"
	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/watch"
	"realm/spec"
)

// identity follows a file through renames. Its birth time tells it from a
// later file that was given the same inode number.
type identity struct {
	dev, ino uint64
	born     int64
}

// stamp changes whenever a file's content does.
type stamp struct {
	modified int64
	size     uint64
}

// file is a path's status.
type file struct {
	id      identity
	stamp   stamp
	changed int64
	mode    uint32
	links   uint32
}

func kindOf(mode uint32) rule.Kind {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return rule.Regular
	case unix.S_IFDIR:
		return rule.Folder
	case unix.S_IFLNK:
		return rule.Link
	}
	return rule.Other
}

func (f file) kind() rule.Kind { return kindOf(f.mode) }
func (f file) isDir() bool     { return f.mode&unix.S_IFMT == unix.S_IFDIR }
func (f file) isRegular() bool { return f.mode&unix.S_IFMT == unix.S_IFREG }
func (f file) isLink() bool    { return f.mode&unix.S_IFMT == unix.S_IFLNK }
func (f file) isSocket() bool  { return f.mode&unix.S_IFMT == unix.S_IFSOCK }

// open reaches path through no link: from its tree's descriptor, or, where a
// file of the user's leads out of the trees, from the root.
func (g *Guard) open(path string, flags int) (int, error) {
	if t := g.treeOf(path); t != nil {
		return watch.Open(t.fd, t.Name(path), flags)
	}
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// inFolder calls do with a descriptor of path's folder, and its name there.
func (g *Guard) inFolder(path string, do func(dir int, name string) error) error {
	folder, name := rule.Split(path)
	dir, err := g.open(folder, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return do(dir, name)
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
		stamp: stamp{nanoseconds(st.Mtime), st.Size}, changed: nanoseconds(st.Ctime), mode: uint32(st.Mode), links: st.Nlink,
	}, nil
}

func byDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// leasePatience is how long the holder of a lease has to give it up. The gate
// holds one on a staged file, and does so within milliseconds.
const leasePatience = time.Second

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
	// Without O_NONBLOCK, a lease that a command holds would stall the open for 45 s.
	for deadline := time.Now().Add(leasePatience); ; time.Sleep(200 * time.Microsecond) {
		opened, err := unix.Open(byDescriptor(fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err == nil {
			// Package os would offer a descriptor that does not block to its poller.
			_ = unix.SetNonblock(opened, false)
			return os.NewFile(uintptr(opened), path), nil
		} else if !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			return nil, err
		}
	}
}

// openForWriting relies on the kernel, which refuses a read lease on a file that
// anyone has open, or mapped, for writing. It fails where there are no leases.
func (g *Guard) openForWriting(path string) (bool, error) {
	f, err := g.openRegular(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	if _, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); errors.Is(err, unix.EAGAIN) {
		return true, nil
	}
	return false, err
}

func (g *Guard) head(path string) ([]byte, error) {
	f, err := g.openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, spec.HeadBytes))
}

// folder lets package gitdir read below a path.
type folder struct {
	g    *Guard
	path string
}

var _ gitdir.Folder = folder{}

func (f folder) Open(name string) (*os.File, error) { return f.g.openRegular(f.path + "/" + name) }

func (f folder) List(name string) (names []string) {
	entries, _ := f.g.world.List(f.path + "/" + name)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}
