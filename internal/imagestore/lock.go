package imagestore

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// An image's lock is an open file description lock. Like a flock, it ends with the last
// descriptor, however its holder dies. Unlike one, it can be tested without being taken, so a
// listing never makes an image look used to a prune or to another listing.

// share takes a session's lock, and waits while a prune has the file.
func share(path string) (*os.File, error) {
	return lock(path, os.O_RDONLY, unix.F_OFD_SETLKW, unix.F_RDLCK)
}

// seize takes a prune's lock. It fails with EWOULDBLOCK if a session has the file.
func seize(path string) (*os.File, error) {
	return lock(path, os.O_WRONLY, unix.F_OFD_SETLK, unix.F_WRLCK)
}

// shared reports whether a session has the file.
func shared(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	// The kernel answers with a lock that would stand in this one's way.
	other := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &other) == nil && other.Type == unix.F_RDLCK
}

func lock(path string, access, command int, kind int16) (*os.File, error) {
	f, err := os.OpenFile(path, access, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: kind})
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
