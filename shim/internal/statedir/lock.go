package statedir

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Two locks, both flocks, so that both die with their holder:
//
//   - A workspace's lock is held by its shim for the shim's whole life, and
//     briefly by whoever clears away what a dead shim left.
//   - The folder's lock is held for a moment around anything that takes or
//     tests a workspace's lock. So a test never makes a starter think that a
//     session lives, and "locked with no socket" means a session that is ending.
//
// Nobody waits for a workspace's lock while holding the folder's.

func (d Dir) lockPath(key string) string { return d.join("run", key+".lock") }

func flock(f *os.File, how int) error {
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Exclusively runs do under the folder's lock.
func (d Dir) Exclusively(do func() error) error {
	run, err := os.OpenFile(d.join("run"), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return unusable(err)
	}
	defer run.Close()
	if err := flock(run, unix.LOCK_EX); err != nil {
		return unusable(err)
	}
	return do()
}

// TryLock takes a workspace's lock, or returns nil if it is held. The caller
// holds the folder's lock.
func (d Dir) TryLock(key string) (*os.File, error) {
	for {
		f, err := os.OpenFile(d.lockPath(key), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
		if err != nil {
			return nil, unusable(err)
		}
		var st unix.Stat_t
		if err = flock(f, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			err = unix.Fstat(int(f.Fd()), &st)
		}
		// A lock on a file that its last holder has just removed excludes nobody.
		if err == nil && st.Nlink > 0 {
			return f, f.Truncate(0)
		}
		f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, nil
		} else if err != nil {
			return nil, unusable(err)
		}
	}
}

// Unlock removes a workspace's socket and lock, and lets the lock go.
func (d Dir) Unlock(key string, lock *os.File) error {
	defer lock.Close()
	// If the state folder was deleted under a session, these names may be a
	// later session's.
	held, err := lock.Stat()
	if named, namedErr := os.Lstat(d.lockPath(key)); err != nil || namedErr != nil || !os.SameFile(held, named) {
		return err
	}
	return errors.Join(removeIfThere(d.Socket(key)), removeIfThere(d.lockPath(key)))
}

// SetHolder notes in a lock which process it was handed to. Only ending a shim
// that hangs needs the note, so a full disk, on which undo must run, goes without.
func SetHolder(lock *os.File, pid int) error {
	if _, err := lock.WriteAt([]byte(strconv.Itoa(pid)), 0); err != nil && !errors.Is(err, unix.ENOSPC) {
		return unusable(err)
	}
	return nil
}

// ClearHolder notes in a lock that its session is over, and is only being cleared away.
func ClearHolder(lock *os.File) error { return lock.Truncate(0) }

// Holder reports whether a workspace's lock is held, and by which shim: 0
// while it is being cleared away. The caller holds the folder's lock.
func (d Dir) Holder(key string) (pid int, held bool) {
	f, err := os.OpenFile(d.lockPath(key), os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return 0, false
	}
	defer f.Close()
	if flock(f, unix.LOCK_SH|unix.LOCK_NB) == nil {
		return 0, false
	}
	text, _ := io.ReadAll(io.LimitReader(f, 16))
	pid, _ = strconv.Atoi(string(text))
	return pid, true
}

// Released returns a channel that is closed when the present holder of a
// workspace's lock lets it go.
func (d Dir) Released(key string) <-chan struct{} {
	released := make(chan struct{})
	go func() {
		defer close(released)
		if f, err := os.OpenFile(d.lockPath(key), os.O_RDONLY|unix.O_NOFOLLOW, 0); err == nil {
			defer f.Close()
			_ = flock(f, unix.LOCK_SH)
		}
	}()
	return released
}

// Keys lists the workspaces that have a session, live or dead.
func (d Dir) Keys() []string {
	seen := map[string]bool{}
	var keys []string
	for _, folder := range []string{"run", "sessions"} {
		entries, _ := os.ReadDir(d.join(folder))
		for _, entry := range entries {
			end := strings.IndexAny(entry.Name(), ".-")
			if key := entry.Name()[:max(end, 0)]; len(key) == len(Key("")) && !seen[key] {
				seen[key], keys = true, append(keys, key)
			}
		}
	}
	return keys
}
