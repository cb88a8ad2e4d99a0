package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"realm/spec"
)

const accessDeniedAlert = "\x15\x03\x03\x00\x02\x02\x31"

// clientHello is what the proxy needs of a TLS hello.
type clientHello struct {
	unsafeName string
	// protocols are those offered by ALPN.
	protocols []string
}

func (h *clientHello) offersHTTP() bool {
	return len(h.protocols) == 0 || slices.Contains(h.protocols, http1) || slices.Contains(h.protocols, http2)
}

// opensTLS knows the handshake record, and the two that some servers skip
// while they wait for it.
func opensTLS(first byte) bool {
	const changeCipherSpec, alert, handshake = 20, 21, 22
	return first == changeCipherSpec || first == alert || first == handshake
}

// checkHello keeps a tunnel to an allowed host from reaching another site at
// the same address. It returns nil if the client does not open with TLS, and
// leaves the client's bytes to be read.
func (p *Proxy) checkHello(c *client, r request) (*clientHello, error) {
	if first, err := c.peek(); errors.Is(err, io.EOF) || err == nil && !opensTLS(first) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	_ = c.SetReadDeadline(time.Now().Add(greetingLimit))
	hello := readHello(c)
	_ = c.SetReadDeadline(time.Time{})
	denial := spec.Errorf(spec.EgressDenied, "a tunnel to %s opened TLS with no readable server name", r.to)
	if hello != nil {
		named, err := spec.NewEndpoint(hello.unsafeName, r.to.Port)
		// TLS has no way to name an address.
		if _, literal := r.to.Addr(); err == nil && named == r.to || literal && hello.unsafeName == "" {
			return hello, nil
		}
		if hello.unsafeName != "" {
			denial = spec.Errorf(spec.EgressDenied, "a tunnel to %s opened TLS for another server name, %+.80q", r.to, hello.unsafeName)
		}
	}
	err := p.deny(r, nil, denial.WithHint("name the same host in TLS as in the connection"))
	_, _ = io.WriteString(c, accessDeniedAlert)
	return nil, err
}

// readHello lets crypto/tls read a hello, however it is split into records,
// then puts the bytes back. It returns nil if there is no whole one.
func readHello(c *client) (hello *clientHello) {
	var seen bytes.Buffer
	listening := eavesdropper{c, io.TeeReader(io.LimitReader(c, MaxHeaderBytes), &seen)}
	_ = tls.Server(listening, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		hello = &clientHello{info.ServerName, info.SupportedProtos}
		return nil, io.EOF
	}}).Handshake()
	c.putBack(seen.Bytes())
	return hello
}

// eavesdropper is a connection that never answers.
type eavesdropper struct {
	net.Conn
	heard io.Reader
}

func (e eavesdropper) Read(b []byte) (int, error) { return e.heard.Read(b) }

func (eavesdropper) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }
