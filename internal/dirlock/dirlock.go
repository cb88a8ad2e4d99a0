// Package dirlock lets one process at a time change a folder.
package dirlock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Take makes the folder, and locks it until the file is closed or the process
// ends. It calls waiting first if another has the lock.
func Take(dir string, waiting func()) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		waiting()
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Flock(int(f.Fd()), unix.LOCK_EX)
		}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
