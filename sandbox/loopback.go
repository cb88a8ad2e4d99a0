package sandbox

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/wire"
)

// Listen listens at addr on the container's loopback.
func (s *Sandbox) Listen(ctx context.Context, addr netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error { return s.swapSocket(ctx, addr, c) }}
	config.SetMultipathTCP(false)
	return config.Listen(ctx, "tcp", addr.String())
}

// Dial connects to addr on the container's loopback.
func (s *Sandbox) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, _ string, c syscall.RawConn) error { return s.swapSocket(ctx, addr, c) }}
	return dialer.DialContext(ctx, "tcp", addr.String())
}

// swapSocket puts a socket of the supervisor's in place of the one that Go has
// made and not yet used. A socket stays in the network namespace it was made
// in, whoever binds or connects it.
func (s *Sandbox) swapSocket(ctx context.Context, addr netip.AddrPort, c syscall.RawConn) error {
	if !addr.Addr().IsLoopback() {
		return errors.New("the container has only a loopback")
	}
	family := unix.AF_INET6
	if addr.Addr().Unmap().Is4() {
		family = unix.AF_INET
	}
	r, err := s.link.call(ctx, wire.Request{Op: wire.Socket, Arg: family, Type: unix.SOCK_STREAM})
	if err != nil {
		return err
	}
	defer wire.CloseAll(r.fds)
	if r.Errno != 0 {
		return r.Errno
	}
	if len(r.fds) != 1 {
		return errors.New("the supervisor sent no socket")
	}
	// This also fails for a descriptor that is no socket.
	if err := unix.SetsockoptInt(r.fds[0], unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return err
	}
	if controlErr := c.Control(func(fd uintptr) { err = unix.Dup3(r.fds[0], int(fd), unix.O_CLOEXEC) }); controlErr != nil {
		return controlErr
	}
	return err
}
