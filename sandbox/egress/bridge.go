package egress

import (
	"context"
	"net"
	"net/netip"
)

// Dialer connects to an address in one network namespace.
type Dialer func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)

// DialHost is the Dialer of the host's namespace.
func DialHost(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
}

// Bridge joins each connection to listener with one to port on dial's
// loopback, if admit lets it. It reads none of the bytes, so any protocol passes.
func Bridge(listener net.Listener, dial Dialer, port int, admit func() error) *Server {
	s := newServer(context.Background(), listener, make(chan struct{}, MaxConnections))
	go s.accept(func(c *client) {
		defer c.Close()
		if admit() != nil {
			return
		}
		ctx, cancel := context.WithTimeout(c.ctx, dialLimit)
		defer cancel()
		// A server that binds "localhost" may have either address.
		far, err := dial(ctx, loopback4(port))
		if err != nil {
			far, err = dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), uint16(port)))
		}
		if err == nil {
			relay(c, far, nil)
		}
	}, func(net.Conn) {})
	return s
}

func loopback4(port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port))
}
