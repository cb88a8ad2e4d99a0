package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"realm/spec"
	"realm/spec/change"
)

// Mkdir makes a folder and its missing parents, with the user's default mode.
// A folder that is there already is left as it is.
func (p *Place) Mkdir() error {
	if err := p.makeParents(); err != nil {
		return err
	}
	fd, err := p.makeFolder(p.name())
	if err != nil {
		return failure(p.Path, err)
	}
	return unix.Close(fd)
}

// Symlink puts a link in place of anything but a folder, atomically, and makes
// missing parents.
func (p *Place) Symlink(target string) error {
	t, err := p.newTemp()
	if err != nil {
		return err
	}
	defer t.discard()
	if err := unix.Symlinkat(target, t.dir, t.name); err != nil {
		return failure(p.Path, err)
	}
	fd, _, err := hold(t.dir, t.name)
	if err != nil {
		return failure(p.Path, err)
	}
	defer unix.Close(fd)
	if err := p.w.giveToOwner(fd, t.dir); err != nil {
		return failure(p.Path, err)
	}
	if err := t.moveTo(p); err != nil {
		return failure(p.Path, err)
	}
	return failure(p.Path, syncFolder(p.dir))
}

// Chmod sets the permission bits of a file or folder. A folder keeps its setgid
// and sticky bits.
func (p *Place) Chmod(perm fs.FileMode) error {
	mode := uint32(perm.Perm())
	if p.Is(unix.S_IFDIR) {
		mode |= p.Stat.Mode & (unix.S_ISGID | unix.S_ISVTX)
	} else if err := p.Require(unix.S_IFREG); err != nil {
		return err
	}
	return failure(p.Path, p.observed(change.Chmod, p.Path, "", func() error { return unix.Chmod(byDescriptor(p.fd), mode) }))
}

// Unlink removes the name of anything but a folder that has entries, for which
// the error is unix.ENOTEMPTY. A name that is gone already is no error.
func (p *Place) Unlink() error {
	if p.Stat == nil {
		return nil
	}
	flags := 0
	if p.Is(unix.S_IFDIR) {
		flags = unix.AT_REMOVEDIR
	}
	if err := p.observed(change.Remove, p.Path, "", func() error { return unix.Unlinkat(p.dir, p.name(), flags) }); !errors.Is(err, unix.ENOENT) {
		return failure(p.Path, err)
	}
	return nil
}

// folder is the path of the folder that p.dir held when it was opened.
func (p *Place) folder() string {
	above := path.Dir(p.Path)
	for range p.missing {
		above = path.Dir(above)
	}
	return above
}

func (p *Place) makeParents() error {
	for len(p.missing) > 0 {
		fd, err := p.makeFolder(p.missing[0])
		if errors.Is(err, unix.ENOTDIR) {
			return spec.Errorf(spec.WrongFileType, "%q is not a folder", path.Join(p.folder(), p.missing[0]))
		} else if err != nil {
			return failure(p.Path, err)
		}
		unix.Close(p.dir)
		p.dir, p.missing = fd, p.missing[1:]
	}
	return nil
}

// makeFolder returns a descriptor of the folder name in p.dir, whoever made it.
func (p *Place) makeFolder(name string) (int, error) {
	w, dir := p.w, p.dir
	err := p.observed(change.Mkdir, path.Join(p.folder(), name), "", func() error { return unix.Mkdirat(dir, name, 0o777) })
	made := err == nil
	if !made && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	fd, err := openBeneath(dir, name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil || !made {
		return fd, err
	}
	if err := errors.Join(w.giveToOwner(fd, dir), syncFolder(dir)); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// giveToOwner hands what root has just made in dir to the workspace's owner,
// as whom commands run.
func (w *Workspace) giveToOwner(fd, dir int) error {
	if os.Geteuid() != 0 || w.stat.Uid == 0 {
		return nil
	}
	var folder unix.Stat_t
	if err := unix.Fstat(dir, &folder); err != nil {
		return err
	}
	gid := w.stat.Gid
	if folder.Mode&unix.S_ISGID != 0 {
		gid = folder.Gid
	}
	return unix.Fchownat(fd, "", int(w.stat.Uid), int(gid), unix.AT_EMPTY_PATH)
}

func syncFolder(dir int) error {
	fd, err := openBeneath(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fsync(fd)
}
