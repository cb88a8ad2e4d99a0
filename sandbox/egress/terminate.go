package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"realm/spec"
)

// The names of the protocols in ALPN.
const http1, http2 = "http/1.1", "h2"

// spareLimit is how long a connection that has sent no request is kept. A
// server may hang up on it later, which would fail the request that finds it.
const spareLimit = 2 * time.Second

// link is the server's side of a terminated tunnel. No two clients share one.
type link struct {
	way       *route
	transport *http.Transport
}

// terminate answers the client's TLS with the session's own certificate, and
// hands the tunnel to the HTTP server. It greets the real server first, so that
// the client is offered the protocol which that one chose.
func (p *Proxy) terminate(c *client, r request, way *route, far net.Conn, hello *clientHello) {
	toServer, toClient := []string{http1}, []string{http1, http2}
	if slices.Contains(hello.protocols, http2) {
		toServer = []string{http2, http1}
	}
	spare := make(chan *tls.Conn, 1)
	// After a failure the first request tries again, and can tell the client why.
	if first, err := p.handshake(c.ctx, far, r.to, toServer); err == nil {
		spare <- first
		time.AfterFunc(spareLimit, func() {
			select {
			case unused := <-spare:
				unused.Close()
			default:
			}
		})
		if first.ConnectionState().NegotiatedProtocol == http2 {
			toClient = []string{http2}
		} else {
			toServer = []string{http1}
		}
	} else if slices.Contains(hello.protocols, http1) {
		toServer = []string{http1}
	}
	transport := newTransport()
	transport.ForceAttemptHTTP2 = true
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
		select {
		case first := <-spare:
			return first, nil
		default:
			return p.redial(c, way, toServer)
		}
	}
	secure, err := p.answerTLS(c, r.to, toClient)
	if err != nil {
		c.Close()
		return
	}
	// A kept-alive connection's requests are judged one by one.
	p.grants.lease(c.ctx, func(g Grants) bool { _, ok := way.allowedBy(g, r); return ok }, func() { c.Close() })
	c.tunnelled, c.link = &r, &link{way, transport}
	p.web.give(secure)
}

func (p *Proxy) redial(c *client, way *route, protocols []string) (net.Conn, error) {
	far, err := p.dial(c.ctx, way)
	if err != nil {
		return nil, spec.Errorf(spec.EgressFailed, "cannot reach %s: %w", way.to, err)
	}
	owned := ownedConn{far, context.AfterFunc(c.ctx, func() { far.Close() })}
	secure, err := p.handshake(c.ctx, owned, way.to, protocols)
	if err != nil {
		return nil, err
	}
	return secure, nil
}

// ownedConn is closed with its client at the latest.
type ownedConn struct {
	net.Conn
	disown func() bool
}

func (o ownedConn) Close() error {
	o.disown()
	return o.Conn.Close()
}

// handshake verifies the real server. It closes far if that fails.
func (p *Proxy) handshake(ctx context.Context, far net.Conn, to spec.Endpoint, protocols []string) (*tls.Conn, error) {
	config := new(tls.Config)
	if p.config.TLS != nil {
		config = p.config.TLS.Clone()
	}
	config.ServerName, config.NextProtos = asKnownOutside(to).Host, protocols
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	secure := tls.Client(far, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		far.Close()
		// The error may quote the names in the server's certificate.
		return nil, spec.Errorf(spec.EgressFailed, "TLS with %s failed, so nothing was sent: %+.300q", to, err.Error()).
			WithHint("if the server has a private CA, the user can add it to their machine's roots, or start the session with SSL_CERT_FILE")
	}
	return secure, nil
}

func (p *Proxy) answerTLS(c *client, to spec.Endpoint, protocols []string) (*tls.Conn, error) {
	authority, err := p.authority()
	if err != nil {
		return nil, err
	}
	leaf, err := authority.Leaf(to.Host)
	if err != nil {
		return nil, err
	}
	secure := tls.Server(c, &tls.Config{Certificates: []tls.Certificate{leaf}, NextProtos: protocols, SessionTicketsDisabled: true})
	_ = c.SetDeadline(time.Now().Add(greetingLimit))
	err = secure.Handshake()
	gaveUp := func(cause error) bool { return errors.Is(err, cause) }
	if err != nil && !slices.ContainsFunc([]error{io.EOF, net.ErrClosed, os.ErrDeadlineExceeded, syscall.ECONNRESET, syscall.EPIPE}, gaveUp) {
		p.config.Notify(spec.Errorf(spec.EgressFailed, "a program broke off TLS with %s, for which Realm shows a certificate of the session's own CA", to).
			WithHint("if the program has roots of its own, add the file that $NODE_EXTRA_CA_CERTS names; one that started before the grant may need a restart"))
	}
	return secure, err
}
