package quarantine

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Limits on an item that has to be copied to another file system.
const (
	maxBytes = 1 << 30
	maxFiles = 100_000
)

var errTooLarge = errors.New("it is over 1 GiB or 100,000 files, and the state folder is on another file system")

// moveAcross moves a path between file systems. The original goes only once the
// copy is whole and on disk; an error means that it is untouched.
func moveAcross(fromDir, from, toDir, to string) error {
	source, err := os.OpenRoot(fromDir)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenRoot(toDir)
	if err != nil {
		return err
	}
	defer target.Close()
	if _, err := target.Lstat(to); err == nil {
		return fs.ErrExist
	}
	c := copier{source: source, target: target}
	if err := c.copy(from, to); err != nil {
		if c.files > 1 || !errors.Is(err, fs.ErrExist) {
			_ = target.RemoveAll(to)
		}
		return err
	}
	_ = source.RemoveAll(from)
	return nil
}

type copier struct {
	source, target *os.Root
	bytes, files   int64
}

func (c *copier) copy(from, to string) error {
	info, err := c.source.Lstat(from)
	if err != nil {
		return err
	}
	if c.files, c.bytes = c.files+1, c.bytes+info.Size(); c.files > maxFiles || c.bytes > maxBytes {
		return errTooLarge
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		var link string
		if link, err = c.source.Readlink(from); err == nil {
			err = c.target.Symlink(link, to)
		}
	case fs.ModeDir:
		err = c.folder(from, to, info)
	case 0:
		err = c.file(from, to, info)
	default:
		return errors.New("it holds a socket or FIFO, and the state folder is on another file system")
	}
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return c.target.Lchown(to, int(owner.Uid), int(owner.Gid))
}

func (c *copier) folder(from, to string, info fs.FileInfo) error {
	dir, err := c.source.OpenFile(from, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(-1)
	dir.Close()
	if err == nil {
		err = c.target.Mkdir(to, info.Mode().Perm()|0o700)
	}
	for i := 0; err == nil && i < len(names); i++ {
		err = c.copy(from+"/"+names[i], to+"/"+names[i])
	}
	return err
}

func (c *copier) file(from, to string, info fs.FileInfo) error {
	in, err := c.source.OpenFile(from, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	if opened, err := in.Stat(); err != nil || !os.SameFile(info, opened) {
		return errors.New("it changed while it was copied")
	}
	out, err := c.target.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(out, in, info.Size())
	return errors.Join(err, out.Chmod(info.Mode().Perm()), out.Sync(), out.Close())
}
