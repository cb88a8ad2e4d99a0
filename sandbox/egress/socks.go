package egress

import (
	"bytes"
	"errors"
	"io"
	"syscall"

	"github.com/armon/go-socks5"

	"realm/spec"
)

const socksVersion = 5

// Replies, from RFC 1928.
const (
	socksSucceeded       = 0
	socksNotAllowed      = 2
	socksHostUnreachable = 4
	socksRefused         = 5
	socksBadCommand      = 7
	socksNoMethod        = 0xff
)

// serveSOCKS takes only the parser from the library, whose own server would
// resolve a name before it asks whether the name is allowed.
func (p *Proxy) serveSOCKS(c *client) {
	status := func(code byte) {
		// The bound address is left empty: it would be the host's.
		_, _ = c.Write([]byte{socksVersion, code, 0, 1, 0, 0, 0, 0, 0, 0})
	}
	r, err := greetSOCKS(c)
	if err != nil || r.Command != socks5.ConnectCommand {
		if err == nil {
			status(socksBadCommand)
		}
		c.Close()
		return
	}
	host := r.DestAddr.FQDN
	if r.DestAddr.IP != nil {
		host = r.DestAddr.IP.String()
	}
	p.tunnel(c, "socks5", host, r.DestAddr.Port, func(err error) {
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

func greetSOCKS(c *client) (*socks5.Request, error) {
	var head [2]byte
	if _, err := io.ReadFull(c, head[:]); err != nil {
		return nil, err
	}
	methods := make([]byte, head[1])
	if _, err := io.ReadFull(c, methods); err != nil {
		return nil, err
	}
	if bytes.IndexByte(methods, socks5.NoAuth) < 0 {
		_, _ = c.Write([]byte{socksVersion, socksNoMethod})
		return nil, socks5.NoSupportedAuth
	}
	if _, err := (socks5.NoAuthAuthenticator{}).Authenticate(c, c); err != nil {
		return nil, err
	}
	return socks5.NewRequest(c)
}
