package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"realm/spec"
)

// tunnel serves CONNECT and SOCKS5 alike. reply tells the client, once, whether
// the tunnel is open.
func (p *Proxy) tunnel(c *client, via, unsafeHost string, port int, reply func(error)) {
	_ = c.SetDeadline(time.Time{})
	r, err := p.parse(via, unsafeHost, port)
	if err != nil {
		reply(err)
		c.Close()
		return
	}
	entries := p.config.Entries()
	if entry, ok := spec.MatchPlainEgress(entries, r.to); ok && entry.Inject != nil {
		// Node's fetch tunnels even plain HTTP, which must get its header too.
		reply(nil)
		reply = func(error) {}
		if first, err := c.peek(); err == nil && !opensTLS(first) {
			c.tunnelled = &r
			p.web.give(c)
			return
		}
	}
	far, err := p.open(c, r, entries)
	if reply(err); err != nil {
		c.Close()
		return
	}
	relay(c, far, func() error { return p.checkServerName(c, r) })
}

func (p *Proxy) open(c *client, r request, entries []spec.EgressEntry) (net.Conn, error) {
	entry, ok := spec.MatchEgress(entries, r.to)
	if !ok {
		return nil, p.denyUnlisted(r)
	}
	way, err := p.admit(c.ctx, r, entry, "https", false)
	if err != nil {
		return nil, err
	}
	return p.dial(c.ctx, way)
}

// opensTLS knows the handshake record, and the two that some servers skip
// while they wait for it.
func opensTLS(first byte) bool {
	const changeCipherSpec, alert, handshake = 20, 21, 22
	return first == changeCipherSpec || first == alert || first == handshake
}

// checkServerName keeps a tunnel to an allowed host from reaching another site
// at the same address.
func (p *Proxy) checkServerName(c *client, r request) error {
	if first, err := c.peek(); errors.Is(err, io.EOF) || err == nil && !opensTLS(first) {
		return nil
	} else if err != nil {
		return err
	}
	_ = c.SetReadDeadline(time.Now().Add(greetingLimit))
	unsafeName, whole := readServerName(c)
	_ = c.SetReadDeadline(time.Time{})
	named, err := spec.NewEndpoint(unsafeName, r.to.Port)
	// TLS has no way to name an address.
	if _, literal := r.to.Addr(); whole && (err == nil && named == r.to || literal && unsafeName == "") {
		return nil
	}
	denial := spec.Errorf(spec.EgressDenied, "a tunnel to %s opened TLS for another server name, %+.80q", r.to, unsafeName)
	if unsafeName == "" {
		denial = spec.Errorf(spec.EgressDenied, "a tunnel to %s opened TLS with no readable server name", r.to)
	}
	err = p.deny(r, nil, denial.WithHint("ask the proxy for the same host that TLS names"))
	const accessDeniedAlert = "\x15\x03\x03\x00\x02\x02\x31"
	_, _ = io.WriteString(c, accessDeniedAlert)
	return err
}

// readServerName lets crypto/tls read a hello, however it is split into
// records, then puts the bytes back.
func readServerName(c *client) (name string, whole bool) {
	var seen bytes.Buffer
	listening := eavesdropper{c, io.TeeReader(io.LimitReader(c, MaxHeaderBytes), &seen)}
	_ = tls.Server(listening, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name, whole = hello.ServerName, true
		return nil, io.EOF
	}}).Handshake()
	c.putBack(seen.Bytes())
	return name, whole
}

// eavesdropper is a connection that never answers.
type eavesdropper struct {
	net.Conn
	heard io.Reader
}

func (e eavesdropper) Read(b []byte) (int, error) { return e.heard.Read(b) }

func (eavesdropper) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }
