package supervisor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// MemoryFile returns a file that has no name.
func MemoryFile(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// SocketPair returns both ends of a connection.
func SocketPair(name string) (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	return os.NewFile(uintptr(pair[0]), name), os.NewFile(uintptr(pair[1]), name), nil
}

// CloseAll closes descriptors that nobody took.
func CloseAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
