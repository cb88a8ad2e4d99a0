package host

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"realm/spec"
)

// maxFileBytes allows for Claude Code, which keeps history in its configuration.
const maxFileBytes = 256 << 20

// read returns nil for a missing file, and never for an empty one.
func read(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Lstat(path); err == nil {
			return nil, spec.Errorf(spec.WrongFileType, "%s is a link that leads nowhere", path).WithHint("mend or remove the link")
		}
		return nil, nil
	case err != nil:
		return nil, spec.Errorf(spec.IOFailed, "%w", err)
	case !info.Mode().IsRegular():
		return nil, spec.Errorf(spec.WrongFileType, "%s is not a regular file", path).WithHint("move it aside")
	case info.Size() > maxFileBytes:
		return nil, spec.Errorf(spec.LimitExceeded, "%s is over the limit of %d MiB", path, maxFileBytes>>20).WithHint("register Realm with the host's own command")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, spec.Errorf(spec.IOFailed, "%w", err)
	}
	return data, nil
}

// Apply makes the change atomically. A link to the file, as a dotfile manager
// makes, stays a link, and the file keeps its owner and mode.
func (c *Change) Apply() error {
	var err error
	switch c.Action {
	case Delete:
		err = os.Remove(c.File)
	case Create, Update:
		err = c.replace(spec.Resolve(c.File))
	}
	if err != nil {
		return spec.Classify(err, spec.IOFailed)
	}
	return nil
}

func (c *Change) replace(path string) error {
	mode := fs.FileMode(0o700)
	if c.public {
		mode = 0o755
	}
	if err := os.MkdirAll(filepath.Dir(path), mode); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".realm-tmp-")
	if err != nil {
		return err
	}
	defer f.Close()
	defer os.Remove(f.Name())
	if err := f.Chmod(mode &^ 0o111); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		if err := errors.Join(f.Chown(int(owner.Uid), int(owner.Gid)), f.Chmod(info.Mode().Perm())); err != nil {
			return err
		}
	}
	if _, err := f.Write(c.after); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	// A running host, such as Claude Code, rewrites this file under no lock that we can
	// take. So check that it is unchanged just before the rename.
	if now, err := read(path); err != nil || !bytes.Equal(now, c.before) {
		return spec.Errorf(spec.LockConflict, "%s changed meanwhile", c.File).WithHint("close %s and run this again", c.Host)
	}
	return os.Rename(f.Name(), path)
}
