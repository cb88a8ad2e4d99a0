package sandbox

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/redirect"
	"realm/sandbox/internal/supervisor"
)

// Listen listens at addr on the container's loopback.
func (s *Sandbox) Listen(ctx context.Context, addr netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{Control: s.swapSocket(ctx, addr, unix.SOCK_STREAM)}
	config.SetMultipathTCP(false)
	return config.Listen(ctx, "tcp", addr.String())
}

// ListenUDP is Listen for datagrams.
func (s *Sandbox) ListenUDP(ctx context.Context, addr netip.AddrPort) (net.PacketConn, error) {
	config := net.ListenConfig{Control: s.swapSocket(ctx, addr, unix.SOCK_DGRAM)}
	return config.ListenPacket(ctx, "udp", addr.String())
}

// Dial connects to addr on the container's loopback.
func (s *Sandbox) Dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{Control: s.swapSocket(ctx, addr, unix.SOCK_STREAM)}
	return dialer.DialContext(ctx, "tcp", addr.String())
}

// Redirect brings to one port of 127.0.0.1 the datagrams for resolver, and the
// connections to names or to an address given to Route. It fails on a kernel
// that has no NAT in nftables.
func (s *Sandbox) Redirect(ctx context.Context, names netip.Prefix, resolver netip.AddrPort, port uint16) error {
	socket, err := s.socket(ctx, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER)
	if err != nil {
		return err
	}
	// Some kernels make this close wait for an RCU grace period.
	defer func() { go unix.Close(socket) }()
	return redirect.Install(socket, names, resolver, port)
}

// Route lets connections to an IPv4 address get as far as Redirect.
func (s *Sandbox) Route(ctx context.Context, addr netip.Addr) error {
	socket, err := s.socket(ctx, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	return redirect.Route(socket, addr)
}

// swapSocket puts a socket of the supervisor's in place of the one that Go has
// made and not yet used.
func (s *Sandbox) swapSocket(ctx context.Context, addr netip.AddrPort, kind int) func(_, _ string, c syscall.RawConn) error {
	return func(_, _ string, c syscall.RawConn) error {
		if !addr.Addr().IsLoopback() {
			return errors.New("the container has only a loopback")
		}
		family := unix.AF_INET6
		if addr.Addr().Unmap().Is4() {
			family = unix.AF_INET
		}
		socket, err := s.socket(ctx, family, kind, 0)
		if err != nil {
			return err
		}
		defer unix.Close(socket)
		// Only a stream socket gets SO_REUSEADDR. On a datagram socket it would let a command
		// bind the same address.
		if kind == unix.SOCK_STREAM {
			if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
				return err
			}
		}
		if controlErr := c.Control(func(fd uintptr) { err = unix.Dup3(socket, int(fd), unix.O_CLOEXEC) }); controlErr != nil {
			return controlErr
		}
		return err
	}
}

// socket has the supervisor make one. It stays in the network namespace that
// it was made in, whoever binds or connects it.
func (s *Sandbox) socket(ctx context.Context, family, kind, protocol int) (int, error) {
	r, err := s.link.Call(ctx, supervisor.Request{Op: supervisor.Socket, Arg: family, Type: kind, Protocol: protocol})
	if err != nil {
		return -1, err
	}
	has := func(option, want int) bool {
		got, err := unix.GetsockoptInt(r.FDs[0], unix.SOL_SOCKET, option)
		return err == nil && got == want
	}
	if len(r.FDs) == 1 && has(unix.SO_DOMAIN, family) && has(unix.SO_TYPE, kind) && (family != unix.AF_NETLINK || has(unix.SO_PROTOCOL, protocol)) {
		return r.FDs[0], nil
	}
	if supervisor.CloseAll(r.FDs); r.Errno != 0 {
		return -1, r.Errno
	}
	return -1, errors.New("the supervisor did not send the socket that was asked for")
}
