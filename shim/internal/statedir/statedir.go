// Package statedir is the layout of Realm's state folder, and the locks by
// which clients and shims agree on who owns a workspace. It trusts the folder
// once it has seen that only the user can enter it.
package statedir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"realm/spec"
)

// Dir is the absolute path of a state folder.
type Dir string

// Key names a workspace in file names.
func Key(workspace string) string {
	sum := sha256.Sum256([]byte(workspace))
	return hex.EncodeToString(sum[:8])
}

func (d Dir) join(parts ...string) string {
	return filepath.Join(append([]string{string(d)}, parts...)...)
}

// Socket is the control socket of a workspace's session.
func (d Dir) Socket(key string) string { return d.join("run", key+".sock") }

// Container holds the state of a session's container.
func (d Dir) Container(key string) string { return d.join("run", key+".container") }

// Log is the shim's own log.
func (d Dir) Log(key string) string { return d.join("log", key+".log") }

// Audit holds every workspace's audit log.
func (d Dir) Audit() string { return d.join("audit") }

// Home is the private home, kept from one session to the next.
func (d Dir) Home(key string) string { return d.join("home", key) }

// Etc holds the copy of this machine's public files in /etc. It can be deleted
// while no session runs. A home may be shared among machines.
func (d Dir) Etc() string {
	host, _ := os.Hostname()
	return d.join("etc", Key(host))
}

// Writes starts the name of each note of a write under way in a workspace.
func (d Dir) Writes(key string) string { return d.join("writes", key+".") }

// Prepare makes the folders, and refuses any that is a link or that another
// user could have written.
func (d Dir) Prepare() error {
	if err := os.MkdirAll(filepath.Dir(string(d)), 0o700); err != nil {
		return unusable(err)
	}
	for _, name := range []string{"", "run", "sessions", "log", "home", "audit", "writes"} {
		if err := os.Mkdir(d.join(name), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return unusable(err)
		}
		if err := makePrivate(d.join(name)); err != nil {
			return unusable(err)
		}
	}
	return nil
}

func makePrivate(path string) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is a link or a file, not a folder", path)
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return fmt.Errorf("%s belongs to another user", path)
	case info.Mode()&0o002 != 0:
		// Such as /tmp, which is not Realm's to close.
		return fmt.Errorf("anyone may write in %s", path)
	case info.Mode().Perm() != 0o700:
		return os.Chmod(path, 0o700)
	}
	return nil
}

// maxLogBytes is the size at which a new session sets the old log aside.
const maxLogBytes = 1 << 20

// OpenLog opens the shim's log for appending. The caller holds the workspace's lock.
func (d Dir) OpenLog(key string) (*os.File, error) {
	path := d.Log(key)
	if info, err := os.Lstat(path); err == nil && info.Size() > maxLogBytes {
		if err := os.Rename(path, path+".1"); err != nil {
			return nil, unusable(err)
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, unusable(err)
	}
	return f, nil
}

func unusable(err error) error {
	return spec.Errorf(spec.StateUnusable, "cannot use the state folder: %w", err)
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
