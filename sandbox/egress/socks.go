package egress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"

	"realm/spec"
)

// From RFC 1928.
const (
	socksVersion                    = 5
	socksNoAuth, socksNoMethod      = 0, 0xff
	socksConnect                    = 1
	socksIPv4, socksName, socksIPv6 = 1, 3, 4

	socksSucceeded       = 0
	socksNotAllowed      = 2
	socksHostUnreachable = 4
	socksRefused         = 5
	socksBadCommand      = 7
	socksBadAddress      = 8
)

// serveSOCKS serves CONNECT with no authentication, which is all that a
// sandbox needs of the protocol.
func (p *Proxy) serveSOCKS(c *client) {
	status := func(code byte) {
		// The bound address is left empty: it would be the host's.
		_, _ = c.Write([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0})
	}
	unsafeHost, port, ok := greetSOCKS(c, status)
	if !ok {
		c.Close()
		return
	}
	p.tunnel(c, "socks5", unsafeHost, port, func(err error) {
		switch {
		case err == nil:
			status(socksSucceeded)
		case spec.CodeOf(err) == spec.EgressDenied:
			status(socksNotAllowed)
		case errors.Is(err, syscall.ECONNREFUSED):
			status(socksRefused)
		default:
			status(socksHostUnreachable)
		}
	})
}

func greetSOCKS(c *client, refuse func(code byte)) (unsafeHost string, port int, ok bool) {
	// After a failure this reads nothing more, and returns zeros.
	var err error
	read := func(n byte) []byte {
		b := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(c, b)
		}
		return b
	}
	if methods := read(read(2)[1]); err != nil || bytes.IndexByte(methods, socksNoAuth) < 0 {
		_, _ = c.Write([]byte{socksVersion, socksNoMethod})
		return "", 0, false
	}
	_, _ = c.Write([]byte{socksVersion, socksNoAuth})
	head := read(4)
	switch head[3] {
	case socksIPv4:
		unsafeHost = net.IP(read(net.IPv4len)).String()
	case socksIPv6:
		unsafeHost = net.IP(read(net.IPv6len)).String()
	case socksName:
		unsafeHost = string(read(read(1)[0]))
	default:
		refuse(socksBadAddress)
		return "", 0, false
	}
	port = int(binary.BigEndian.Uint16(read(2)))
	if err != nil || head[0] != socksVersion || head[1] != socksConnect {
		refuse(socksBadCommand)
		return "", 0, false
	}
	return unsafeHost, port, true
}
