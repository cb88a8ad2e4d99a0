package guard

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/guard/internal/rule"
)

// takeAfter gives a new file the owner and mode in st, as far as it may.
func takeAfter(fd int, st *unix.Stat_t) error {
	_ = unix.Fchown(fd, int(st.Uid), int(st.Gid))
	return unix.Fchmod(fd, st.Mode&0o777)
}

// duplicate fills a new file with the content, attributes and times of the one at path.
func (g *Guard) duplicate(path string, into *os.File) error {
	from, err := g.openRegular(path)
	if err != nil {
		return err
	}
	defer from.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(from.Fd()), &st); err != nil {
		return err
	}
	// A command that keeps writing must not keep the copy going.
	if _, err := io.Copy(into, io.LimitReader(from, st.Size)); err != nil {
		return err
	}
	fd := int(into.Fd())
	return errors.Join(hostfs.CopyAttributes(fd, byDescriptor(int(from.Fd()))), takeAfter(fd, &st),
		unix.UtimesNano(byDescriptor(fd), []unix.Timespec{st.Atim, st.Mtim}))
}

// replaceByCopy gives path a file of its own, which no descriptor or other name
// leads to. ready, if set, is a copy that has no name yet. The gate has path locked.
func (g *Guard) replaceByCopy(path string, ready *os.File) error {
	return g.inFolder(path, func(dir int, name string) (err error) {
		temp := hostfs.TempName(name)
		defer unix.Unlinkat(dir, temp, 0) //nolint:errcheck // After the rename there is none.
		if ready != nil {
			err = unix.Linkat(unix.AT_FDCWD, byDescriptor(int(ready.Fd())), dir, temp, unix.AT_SYMLINK_FOLLOW)
		} else {
			var fd int
			if fd, err = unix.Openat(dir, temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600); err == nil {
				into := os.NewFile(uintptr(fd), temp)
				err = errors.Join(g.duplicate(path, into), into.Close())
			}
		}
		if err != nil {
			return err
		}
		return unix.Renameat(dir, temp, dir, name)
	})
}

// seal replaces a file whose content has been judged by a copy, if a command could still
// change it through an open descriptor or another name. linking says that the change
// makes a hard link to it. Its other names are then no reason, since unshare copies a
// linked file before any write.
func (g *Guard) seal(path string, linking bool) (copied bool, err error) {
	f, err := g.stat(path)
	if err != nil || f.kind() != rule.Regular {
		return false, nil
	}
	open, err := g.openForWriting(path)
	switch {
	case linking && err != nil:
		// The kernel will not say whether the file is open. After a copy the gate would ask
		// again, get the same answer, and copy for ever, so give up.
		return false, err
	case !open && err == nil && (f.links == 1 || linking):
		return false, nil
	}
	return true, g.replaceByCopy(path, nil)
}
