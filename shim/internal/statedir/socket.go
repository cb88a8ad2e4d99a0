package statedir

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// atSocket calls do with an address for a workspace's socket. A socket address
// holds 108 bytes, so a longer path is named through its folder's descriptor.
func (d Dir) atSocket(key string, do func(address string) error) error {
	path := d.Socket(key)
	if len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return do(path)
	}
	run, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer run.Close()
	return do(fmt.Sprintf("/proc/self/fd/%d/%s", run.Fd(), filepath.Base(path)))
}

// Listen binds a workspace's socket, for the caller to hand to a shim. The
// caller holds the workspace's lock, so a socket found there is a dead shim's.
func (d Dir) Listen(key string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// The file that bind makes takes its mode from the socket.
	err = errors.Join(removeIfThere(d.Socket(key)), unix.Fchmod(fd, 0o600))
	if err == nil {
		err = d.atSocket(key, func(address string) error { return unix.Bind(fd, &unix.SockaddrUnix{Name: address}) })
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return nil, unusable(fmt.Errorf("listen on %s: %w", d.Socket(key), err))
	}
	return os.NewFile(uintptr(fd), d.Socket(key)), nil
}

// Dial connects to a workspace's shim, or returns nil if none listens.
func (d Dir) Dial(key string) (*net.UnixConn, error) {
	var conn *net.UnixConn
	err := d.atSocket(key, func(address string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
		return err
	})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, nil
	} else if err != nil {
		return nil, unusable(err)
	}
	if err := SameUser(conn); err != nil {
		conn.Close()
		return nil, unusable(err)
	}
	return conn, nil
}

// SameUser fails unless the other end of conn is this user's. Root gets no exception.
func SameUser(conn syscall.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	if controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); controlErr != nil {
		return controlErr
	}
	if err == nil && int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("the other end of the socket is user %d's", peer.Uid)
	}
	return err
}
