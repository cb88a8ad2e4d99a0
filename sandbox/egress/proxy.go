// Package egress is the only way out of a sandbox's network namespace. It
// trusts the policy, the user's grants and the user's upstream proxy. It
// trusts no byte from a command, and no answer from DNS.
//
// It decides where a connection goes, not what flows through it: an allowed
// host can be sent anything that a command can read.
package egress

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"realm/spec"
)

const (
	// MaxConnections is how many connections one listener holds at once.
	MaxConnections = 512
	// MaxHeaderBytes bounds a request's line and headers.
	MaxHeaderBytes = 64 << 10
	// greetingLimit is how long a client may take to say where it is going.
	greetingLimit = 30 * time.Second
	dialLimit     = 30 * time.Second
	idleLimit     = 90 * time.Second
)

// Config is what a proxy needs from its session and its host.
type Config struct {
	// Entries returns what is granted now.
	Entries func() []spec.EgressEntry
	// Record hears each decision before it takes effect. An error turns an
	// allowed connection away.
	Record func(Decision) error
	// Lookup resolves a name.
	Lookup func(ctx context.Context, network, name string) ([]netip.Addr, error)
	// Upstream returns the user's own proxy for a URL, or nil.
	Upstream func(*url.URL) (*url.URL, error)
	// TLS verifies the hosts that the proxy itself speaks TLS to. If nil, the
	// system's roots do.
	TLS *tls.Config
}

// Proxy serves HTTP, CONNECT and SOCKS5 on one listener.
type Proxy struct {
	*Server
	config    Config
	web       *handover
	transport *http.Transport
}

// Start serves on listener until Close.
func Start(listener net.Listener, config Config) *Proxy {
	p := &Proxy{config: config, web: &handover{Listener: listener, conns: make(chan net.Conn)}}
	p.transport = p.newTransport()
	p.Server = newServer(listener)
	p.web.closed = p.ctx.Done()
	web := &http.Server{
		Handler:           http.HandlerFunc(p.serveHTTP),
		MaxHeaderBytes:    MaxHeaderBytes,
		ReadHeaderTimeout: greetingLimit,
		IdleTimeout:       idleLimit,
		ErrorLog:          quiet(),
		ConnContext:       func(_ context.Context, c net.Conn) context.Context { return context.WithValue(p.ctx, clientKey{}, c) },

		DisableGeneralOptionsHandler: true,
	}
	context.AfterFunc(p.ctx, p.transport.CloseIdleConnections)
	go func() { _ = web.Serve(p.web) }()
	go p.accept(p.greet, turnAway)
	return p
}

// quiet keeps a command from filling the shim's log with its own mistakes.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

func (p *Proxy) greet(c *client) {
	_ = c.SetDeadline(time.Now().Add(greetingLimit))
	switch first, err := c.peek(); {
	case err != nil:
		c.Close()
	case first == socksVersion:
		p.serveSOCKS(c)
	default:
		p.web.give(c)
	}
}

func turnAway(c net.Conn) {
	_ = answer(http.StatusServiceUnavailable, spec.Errorf(spec.LimitExceeded, "the sandbox already has %d connections to the proxy", MaxConnections).
		WithHint("close some, or run fewer downloads at once")).Write(c)
}

// handover is the HTTP server's listener: it yields the connections that
// turned out to speak HTTP.
type handover struct {
	net.Listener
	conns  chan net.Conn
	closed <-chan struct{}
}

func (h *handover) give(c *client) {
	_ = c.SetDeadline(time.Time{})
	select {
	case h.conns <- c:
	case <-h.closed:
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}
