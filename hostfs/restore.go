package hostfs

import (
	"cmp"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"realm/hostfs/internal/rename"
	"realm/spec/change"
)

// Attributes are what a checkpoint keeps of a file besides its content.
type Attributes struct {
	// Mode includes the setuid, setgid and sticky bits.
	Mode, UID, GID uint32
}

// Restore puts a file that fill writes in place of anything but a folder,
// atomically. It is not durable before Sync: a wait for each of many files
// would take minutes. approve is shown what is there just before the rename.
func (p *Place) Restore(fill func(*os.File) error, a Attributes, approve func(now *Place) error) error {
	t, err := p.newTemp()
	if err != nil {
		return err
	}
	defer t.discard()
	fd, err := openBeneath(t.dir, t.name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return failure(p.Path, err)
	}
	file := os.NewFile(uintptr(fd), p.Path)
	defer file.Close()
	if err := fill(file); err != nil {
		return failure(p.Path, err)
	}
	if p.Is(unix.S_IFREG) {
		if err := CopyAttributes(fd, byDescriptor(p.fd)); err != nil {
			return failure(p.Path, err)
		}
	}
	if err := setAttributes(fd, a, false); err != nil {
		return failure(p.Path, err)
	}
	now, err := p.w.At(p.Path)
	if err != nil {
		return err
	}
	defer now.Close()
	if err := approve(now); err != nil {
		return err
	}
	if err := p.stillThere(); err != nil {
		return err
	}
	return failure(p.Path, t.moveTo(p))
}

// RestoreAttributes sets those of a folder or a regular file.
func (p *Place) RestoreAttributes(a Attributes) error {
	if !p.Is(unix.S_IFDIR) {
		if err := p.Require(unix.S_IFREG); err != nil {
			return err
		}
		if p.w.fork && p.Stat.Nlink > 1 {
			// A change in place would reach the workspace that the fork shares the file with.
			return p.Restore(p.copyTo, a, func(*Place) error { return nil })
		}
	}
	return failure(p.Path, p.observed(change.Chmod, p.Path, "", func() error { return setAttributes(p.fd, a, p.Is(unix.S_IFDIR)) }))
}

func (p *Place) copyTo(to *os.File) error {
	from, err := p.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, io.LimitReader(from, p.Stat.Size))
	return err
}

// setAttributes changes the owner if it may. If not, a program must not become
// setuid to someone else than it was.
func setAttributes(fd int, a Attributes, isDir bool) error {
	if err := unix.Fchownat(fd, "", int(a.UID), int(a.GID), unix.AT_EMPTY_PATH); err != nil && !isDir {
		a.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	return unix.Chmod(byDescriptor(fd), a.Mode)
}

// Sync makes the file that is there, and the name in its folder, durable.
func (p *Place) Sync() error {
	if f, err := p.Open(); err == nil {
		defer f.Close()
		if err := f.Sync(); err != nil {
			return failure(p.Path, err)
		}
	}
	return failure(p.Path, syncFolder(p.dir))
}

// OpenRoot opens the workspace's own folder for listing.
func (w *Workspace) OpenRoot() (*os.File, error) {
	fd, err := openBeneath(int(w.pin.Fd()), ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, failure(".", err)
	}
	return os.NewFile(uintptr(fd), w.root), nil
}

// RestoreFolder makes a folder that its owner may write in, until RestoreAttributes.
func (p *Place) RestoreFolder(a Attributes) error {
	if err := p.makeParents(); err != nil {
		return err
	}
	return failure(p.Path, p.observed(change.Mkdir, p.Path, "", func() error {
		if err := unix.Mkdirat(p.dir, p.name(), 0o700); err != nil {
			return err
		}
		fd, err := openBeneath(p.dir, p.name(), unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		a.Mode |= 0o700
		return setAttributes(fd, a, true)
	}))
}

// MoveHere renames what is at from to p, where nothing may be, and makes
// missing parents.
func (p *Place) MoveHere(from *Place) error {
	if err := cmp.Or(p.makeParents(), from.stillThere()); err != nil {
		return err
	}
	return failure(p.Path, p.observed(change.Rename, p.Path, from.Path, func() error {
		return rename.NoReplace(from.dir, from.name(), p.dir, p.name())
	}))
}

// LinkAt gives what has p's name a second one, outside the workspace.
func (p *Place) LinkAt(outside string) error {
	return unix.Linkat(p.dir, p.name(), unix.AT_FDCWD, outside, 0)
}
