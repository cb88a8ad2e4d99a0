package statedir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// This file makes and removes forks, under the rule at the top of fork.go.

// transient is the fork as it is named while it is made or removed.
func (f Fork) transient() Fork {
	f.Dir = filepath.Join(filepath.Dir(f.Dir), "."+f.Key())
	return f
}

// lockFolder returns nil if another process has the folder locked.
func lockFolder(dir string) (*os.File, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err = flock(f, unix.LOCK_EX|unix.LOCK_NB); err == nil {
		return f, nil
	}
	if f.Close(); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, err
}

// Lock keeps others from accepting or dropping the fork until it is closed.
func (f Fork) Lock() (*os.File, error) {
	lock, err := lockFolder(f.Dir)
	if err != nil {
		return nil, unusable(err)
	} else if lock == nil {
		return nil, errForkBusy(f.Name)
	}
	return lock, nil
}

func errForkBusy(name string) error {
	return spec.Errorf(spec.LockConflict, "the fork %s is being made, accepted or dropped", name).WithHint("wait for that to end, then try again")
}

// MakeFork has fill furnish a new folder, which then becomes the fork.
func (d Dir) MakeFork(f Fork, fill func(draft Fork) error) error {
	if _, err := d.ClearForkLeftovers(f.Workspace, false); err != nil {
		return err
	}
	draft := f.transient()
	var lock *os.File
	err := d.Exclusively(func() (err error) {
		if _, err := os.Lstat(f.Dir); err == nil {
			return spec.Errorf(spec.AlreadyExists, "%s already has a fork named %s", f.Workspace, f.Name).
				WithHint("choose another name, or work in that one with --fork %s", f.Name)
		}
		if err = os.MkdirAll(filepath.Dir(f.Dir), 0o700); err == nil {
			err = os.Mkdir(draft.Dir, 0o700)
		}
		if errors.Is(err, fs.ErrExist) {
			return errForkBusy(f.Name)
		} else if err != nil {
			return unusable(err)
		}
		lock, err = draft.Lock()
		return err
	})
	if err != nil {
		return err
	}
	defer lock.Close()
	// The user may have removed an earlier fork of this name by hand, and left its home and history.
	if err = d.forget(f.Key()); err == nil {
		err = fill(draft)
	}
	if err == nil {
		record, _ := json.Marshal(f)
		if err = os.WriteFile(filepath.Join(draft.Dir, forkRecord), append(record, '\n'), 0o600); err == nil {
			// Under the lock, so that another maker finds one name or the other.
			err = d.Exclusively(func() error { return os.Rename(draft.Dir, f.Dir) })
		}
	}
	if err != nil {
		_, _ = d.clear(draft.Dir, false)
	}
	if _, isPath := errors.AsType[*fs.PathError](err); isPath && spec.CodeOf(err) == spec.Internal {
		return unusable(err)
	}
	return err
}

// RemoveFork removes a fork with its home and history, but not its audit log.
// The caller has the fork locked, and holds its session's lock.
func (d Dir) RemoveFork(f Fork) error {
	// Under this name no session can start in it.
	gone := f.transient().Dir
	if err := os.Rename(f.Dir, gone); err != nil {
		return unusable(err)
	}
	_, err := d.clear(gone, false)
	return err
}

// clear removes a transient folder that the caller has locked, after all that
// has its key, and returns the space that it took.
func (d Dir) clear(dir string, dryRun bool) (int64, error) {
	if !dryRun {
		if err := d.forget(filepath.Base(dir)[1:]); err != nil {
			return 0, err
		}
		// The folder above goes with the workspace's last fork.
		defer d.Exclusively(func() error { return os.Remove(filepath.Dir(dir)) }) //nolint:errcheck // Until then it is not empty.
	}
	return removeTree(dir, dryRun)
}

// forget removes what sessions have kept under a key.
func (d Dir) forget(key string) (err error) {
	for _, folder := range []string{"home", "checkpoints", "quarantine", "writes", "log"} {
		entries, _ := os.ReadDir(d.join(folder))
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), key) {
				_, failed := removeTree(d.join(folder, entry.Name()), false)
				err = errors.Join(err, failed)
			}
		}
	}
	return err
}

// ClearForkLeftovers removes what a killed `fork new` or `fork drop` left of a
// workspace's forks, or with "" of any's, and returns the space that it took.
func (d Dir) ClearForkLeftovers(workspace string, dryRun bool) (bytes int64, err error) {
	for _, dir := range d.forkFolders(workspace) {
		var lock *os.File
		if isTransient(dir) {
			// Under the state folder's lock, no draft is between its mkdir and its flock.
			_ = d.Exclusively(func() (err error) {
				lock, err = lockFolder(dir)
				return err
			})
		}
		if lock != nil {
			freed, failed := d.clear(dir, dryRun)
			bytes, err = bytes+freed, errors.Join(err, failed, lock.Close())
		}
	}
	return bytes, err
}

// removeTree returns the space that path took, counting shared files in full.
func removeTree(path string, dryRun bool) (int64, error) {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return 0, unusable(err)
	}
	defer parent.Close()
	bytes := survey(parent, filepath.Base(path), !dryRun)
	if !dryRun {
		if err := parent.RemoveAll(filepath.Base(path)); err != nil {
			return bytes, unusable(err)
		}
	}
	return bytes, nil
}
