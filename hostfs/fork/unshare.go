package fork

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/watch"
	"realm/spec"
)

// Unshare replaces each hard link in a fork by a copy. It must come
// before any command that could write to one without passing the write gate. It
// keeps what it has done if it is interrupted.
func Unshare(ctx context.Context, at Location) error {
	if _, err := os.Lstat(filepath.Join(at.Dir, sharedFile)); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	root, err := openFolder(unix.AT_FDCWD, at.Tree)
	if err != nil {
		return spec.Errorf(spec.WorkspaceInvalid, "cannot open the fork: %w", err)
	}
	defer unix.Close(root)
	top := &entry{path: "."}
	err = walker{keep: func(e *entry) bool { return e.is(unix.S_IFDIR) || e.is(unix.S_IFREG) && e.stat.Nlink > 1 }}.walk(ctx, root, top)
	p, c := newPool(ctx), &copier{asRoot: os.Geteuid() == 0}
	for e := range top.all {
		if p.ctx.Err() != nil {
			break
		}
		p.do(func() {
			// A folder that cannot be listed may hold a link, and a command could open it again.
			err := e.err
			if e.is(unix.S_IFREG) {
				err = c.unshare(root, e)
			}
			if err != nil {
				p.fail(spec.Errorf(spec.SandboxStartFailed, "without the write gate the fork needs its own copy of %q: %s", e.path, reason(err)).
					WithHint("free some space or make it readable, then run `realmctl retry`"))
			}
		})
	}
	if err = cmp.Or(err, p.wait()); err != nil {
		return err
	}
	return os.Remove(filepath.Join(at.Dir, sharedFile))
}

func (c *copier) unshare(root int, e *entry) error {
	dir, err := watch.Open(root, filepath.Dir(e.path), unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	source, err := unix.Openat(dir, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	temp := hostfs.TempName(e.name)
	target, err := unix.Openat(dir, temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if err = errors.Join(copyContent(target, source, e.stat.Size), c.takeAfter(target, source, &e.stat)); err == nil {
		err = unix.Renameat(dir, temp, dir, e.name)
	}
	if err != nil {
		_ = unix.Unlinkat(dir, temp, 0)
	}
	return err
}
