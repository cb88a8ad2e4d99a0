package egress

import (
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// dialled returns the address that the program connected to, and whether that
// stands for a server outside rather than for the proxy itself.
func dialled(conn net.Conn) (to netip.AddrPort, direct bool) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return to, false
	}
	to = tcp.LocalAddr().(*net.TCPAddr).AddrPort()
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			// The kernel writes a sockaddr_in, for which this call has room. It
			// fails where no redirect is installed.
			if got, err := unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
				to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(got.Multiaddr[4:8])), binary.BigEndian.Uint16(got.Multiaddr[2:4]))
			}
		})
	}
	return to, NameRange().Contains(to.Addr()) || !to.Addr().IsLoopback()
}

// serveDirect serves a program that knows of no proxy. Its protocol is unknown,
// so a refusal is a reset, and only the notice can say why.
func (p *Proxy) serveDirect(c *client, to netip.AddrPort) {
	if to == Resolver() {
		p.serveDNSStream(c)
		return
	}
	if _, known := p.names.at(to.Addr()); !known && to.Addr().IsLoopback() {
		resetOnClose(c.Conn)
		c.Close()
		return
	}
	p.tunnel(c, "direct", to.Addr().String(), int(to.Port()), func(err error) {
		if err == nil {
			return
		}
		if e := spec.Classify(err, spec.EgressFailed); e.Code != spec.EgressDenied {
			p.config.Notify(e)
		}
		resetOnClose(c.Conn)
	})
}

// resetOnClose makes Close send a TCP reset. After a plain close, the program would
// take a refusal for a server's empty answer.
func resetOnClose(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
}
