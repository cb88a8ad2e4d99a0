package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// maxWorkers is where more threads stop helping: they queue on the kernel's locks.
const maxWorkers = 8

// Entry is a name in a folder.
type Entry struct {
	Name string
	// Type holds only the bits of fs.ModeType.
	Type fs.FileMode
	Ino  uint64
}

// Folder is what a walk finds in one folder. Its descriptor and slice are
// valid only until the visit returns.
type Folder struct {
	// Path is relative to the root, which is ".".
	Path    string
	FD      int
	Entries []Entry
	// Err says why the folder cannot be listed, or its files not be reached.
	Err error
}

// Walker lists a tree on several threads. It follows no link and reads the
// status of no file. Its functions are called from many goroutines at once.
type Walker struct {
	// Skip, if set, names the folders to leave out.
	Skip  func(path string) bool
	Visit func(*Folder)

	// opened runs before a folder is listed.
	opened func(path string, fd int)
}

// Walk visits the folder at path below root, and every folder below that, a
// parent before its children. One that vanishes meanwhile is passed over.
func (w Walker) Walk(root int, paths ...string) {
	var (
		mu      sync.Mutex
		workers sync.WaitGroup
		queue   = append([]string(nil), paths...)
		running = 1
		limit   = min(runtime.GOMAXPROCS(0), maxWorkers)
		work    func()
	)
	work = func() {
		var l lister
		var found []string
		for {
			mu.Lock()
			queue = append(queue, found...)
			if len(queue) == 0 {
				running--
				mu.Unlock()
				return
			}
			path := queue[len(queue)-1]
			queue = queue[:len(queue)-1]
			if len(queue) > 1 && running < limit {
				running++
				workers.Go(work)
			}
			mu.Unlock()
			found = w.folder(&l, root, path, found[:0])
		}
	}
	work()
	workers.Wait()
}

// folder visits one folder, and appends those in it to found.
func (w Walker) folder(l *lister, root int, path string, found []string) []string {
	// The trailing dot asks for search permission too: without it the names
	// could be listed, but no file be examined.
	fd, err := Open(root, path+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(fd)
		if w.opened != nil {
			w.opened(path, fd)
		}
		err = l.list(fd)
	}
	if err != nil {
		if !Gone(err) {
			w.Visit(&Folder{Path: path, FD: -1, Err: err})
		}
		return found
	}
	for _, e := range l.entries {
		if e.Type.IsDir() {
			if child := Join(path, e.Name); w.Skip == nil || !w.Skip(child) {
				found = append(found, child)
			}
		}
	}
	w.Visit(&Folder{Path: path, FD: fd, Entries: l.entries})
	return found
}

// lister reads folders with getdents, which gives each entry's type and inode
// at no further cost; package os keeps the inode to itself.
type lister struct{ entries []Entry }

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// Names lists the open folder fd, for a walk that must go from descriptor to descriptor.
func Names(fd int) ([]string, error) {
	var l lister
	err := l.list(fd)
	names := make([]string, len(l.entries))
	for i, e := range l.entries {
		// A copy, or one name would keep the whole listing in memory.
		names[i] = strings.Clone(e.Name)
	}
	return names, err
}

// The offsets in a struct linux_dirent64.
const direntLength, direntType, direntName = 16, 18, 19

func (l *lister) list(fd int) error {
	l.entries = l.entries[:0]
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := unix.Getdents(fd, buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || n == 0 {
			return err
		}
		// One string holds all the names.
		text := string(buffer[:n])
		for at := 0; at < n; {
			record := buffer[at:n]
			start := at + direntName
			name := text[start : start+bytes.IndexByte(record[direntName:], 0)]
			at += int(binary.NativeEndian.Uint16(record[direntLength:]))
			if name == "." || name == ".." {
				continue
			}
			mode := uint32(record[direntType]) << 12
			if record[direntType] == unix.DT_UNKNOWN {
				var st unix.Stat_t
				if err := unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil && !Gone(err) {
					return err
				}
				mode = st.Mode
			}
			l.entries = append(l.entries, Entry{Name: name, Type: TypeOf(mode), Ino: binary.NativeEndian.Uint64(record)})
		}
	}
}

// TypeOf returns the type that the kernel's mode bits give.
func TypeOf(mode uint32) fs.FileMode {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return 0
	case unix.S_IFDIR:
		return fs.ModeDir
	case unix.S_IFLNK:
		return fs.ModeSymlink
	case unix.S_IFSOCK:
		return fs.ModeSocket
	case unix.S_IFIFO:
		return fs.ModeNamedPipe
	}
	return fs.ModeIrregular
}

// Open opens unsafePath below root, following no link; with O_PATH, a link as
// the last segment is itself opened. It goes down in steps, since a command
// can make a tree deeper than one path can name.
func Open(root int, unsafePath string, flags int) (int, error) {
	if len(unsafePath) >= unix.PathMax {
		cut := strings.LastIndexByte(unsafePath[:unix.PathMax-1], '/')
		if cut <= 0 {
			return -1, unix.ENAMETOOLONG
		}
		step, err := Open(root, unsafePath[:cut], unix.O_PATH|unix.O_DIRECTORY)
		if err != nil {
			return -1, err
		}
		defer unix.Close(step)
		return Open(step, unsafePath[cut+1:], flags)
	}
	how := unix.OpenHow{Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	for {
		if fd, err := unix.Openat2(root, unsafePath, &how); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// Gone reports whether err means that Open's path leads nowhere, or through a link.
func Gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// Join is path.Join for a clean folder and one name.
func Join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}
