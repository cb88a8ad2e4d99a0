package devcontainer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"realm/spec"
)

// A build's context stays below these.
const (
	maxContextBytes   = 4 << 30
	maxContextEntries = 500_000
)

// copier makes the context that an engine sees. Given the workspace itself, a
// COPY would put its credentials in the image, where commands can read them.
type copier struct {
	Workspace
	leftOut        []string
	bytes, entries int64
}

// copy copies the file or the folder's content at rel.
func (c *copier) copy(rel, to string) error {
	f, info, err := c.open(rel)
	if err != nil {
		return spec.Errorf(spec.IOFailed, "cannot copy the build's context: %w", err).WithHint("make it readable, or narrow build.context")
	}
	defer f.Close()
	if rel != "." && c.isCredential(rel, f, info.IsDir()) {
		c.leftOut = append(c.leftOut, rel)
		return nil
	}
	if c.bytes, c.entries = c.bytes+info.Size(), c.entries+1; c.bytes > maxContextBytes || c.entries > maxContextEntries {
		return spec.Errorf(spec.LimitExceeded, "the build's context has over %d GiB or %d files", maxContextBytes>>30, maxContextEntries).WithHint("narrow build.context")
	}
	if !info.IsDir() {
		out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(out, io.LimitReader(f, info.Size()))
		return errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close())
	}
	entries, err := f.ReadDir(-1)
	if err = errors.Join(err, os.MkdirAll(to, 0o700), os.Chmod(to, info.Mode().Perm()|0o700)); err != nil {
		return err
	}
	for _, entry := range entries {
		from, below := filepath.Join(rel, entry.Name()), filepath.Join(to, entry.Name())
		switch entry.Type() {
		case 0, fs.ModeDir:
			err = c.copy(from, below)
		case fs.ModeSymlink:
			// An engine keeps links within the context, except to read .dockerignore or .containerignore.
			if target, readErr := os.Readlink(filepath.Join(c.Root, from)); readErr == nil && entry.Name() != ".dockerignore" && entry.Name() != ".containerignore" {
				err = os.Symlink(target, below)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
