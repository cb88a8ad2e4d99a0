// Package egress is the only way out of a sandbox's network namespace. It
// trusts the policy, the user's grants and the user's upstream proxy. It
// trusts no byte from a command, and no answer from DNS.
//
// For most hosts it decides where a connection goes, not what flows through it.
// It reads the requests only to a host that has a secret, a git grant, or
// methods or paths. An allowed request can hold anything that a command can read.
package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"realm/sandbox/egress/internal/authority"
	"realm/spec"
)

const (
	// MaxConnections is how many connections the proxy, or one bridge, holds at once.
	MaxConnections = 512
	// maxRequests bounds the requests under way, of which one HTTP/2 connection has many.
	maxRequests = 1024
	// MaxHeaderBytes bounds a request's line and headers.
	MaxHeaderBytes = 64 << 10
	// greetingLimit is how long a client may take to say where it is going.
	greetingLimit = 30 * time.Second
	dialLimit     = 30 * time.Second
	idleLimit     = 90 * time.Second
)

// Config is what a proxy needs from its session and its host.
type Config struct {
	// Fork is the session's, for the command that lifts a refusal.
	Fork string
	// Record hears each decision before it takes effect. An error turns an
	// allowed connection away.
	Record func(Decision) error
	// Notify hears of a failure that the program's own error will not explain.
	Notify func(*spec.Error)
	// Lookup resolves a name.
	Lookup func(ctx context.Context, network, name string) ([]netip.Addr, error)
	// Upstream returns the user's own proxy for a URL, or nil.
	Upstream func(*url.URL) (*url.URL, error)
	// TLS verifies the hosts that the proxy itself speaks TLS to. If nil, the
	// system's roots do.
	TLS *tls.Config
	// Expose runs before a command learns a name's address, with the ports that
	// it may use. It sees to it that connections to them reach Serve, and reports
	// false if none would.
	Expose func(addr netip.Addr, ports []int) bool
	// Caller describes the process that has the socket at from, then its parents.
	Caller func(from net.Addr, to netip.AddrPort) []string
	// CallOf, if set, returns the call that this process belongs to, or 0.
	CallOf func(from net.Addr, to netip.AddrPort) uint64
	// Getenv reads a variable of the user's.
	Getenv func(name string) string
	// Run runs a program of the user's outside the sandbox, and returns its stdout.
	Run func(ctx context.Context, argv []string, stdin []byte, extraEnv ...string) ([]byte, error)
}

// Proxy serves HTTP, CONNECT, SOCKS5, DNS, and connections to the addresses
// that its DNS gave out. It lasts as long as the session, and its listeners as
// long as a container.
type Proxy struct {
	config Config
	// ctx ends on Close.
	ctx  context.Context
	stop func()

	grants grantHolder
	names  names
	desk   desk
	vault  vault
	// authority is made when a grant first needs it.
	authority func() (*authority.Authority, error)

	connections, requests chan struct{}
	web                   *handover
	transport             *http.Transport
}

// New returns a proxy that allows nothing until SetGrants.
func New(config Config) *Proxy {
	p := &Proxy{
		config: config, authority: sync.OnceValues(authority.New),
		connections: make(chan struct{}, MaxConnections), requests: make(chan struct{}, maxRequests),
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.web, p.transport = &handover{conns: make(chan net.Conn), closed: p.ctx.Done()}, p.sharedTransport()
	web := &http.Server{
		Handler:           http.HandlerFunc(p.serveHTTP),
		MaxHeaderBytes:    MaxHeaderBytes,
		ReadHeaderTimeout: greetingLimit,
		IdleTimeout:       idleLimit,
		ErrorLog:          quiet(),
		ConnContext:       clientContext,

		DisableGeneralOptionsHandler: true,
	}
	go func() { _ = web.Serve(p.web) }()
	return p
}

// Serve takes connections from listener until either is closed.
func (p *Proxy) Serve(listener net.Listener) *Server {
	s := newServer(p.ctx, listener, p.connections)
	go s.accept(p.greet, p.turnAway)
	return s
}

// Close ends every connection, and the user's programs that it started.
func (p *Proxy) Close() {
	p.stop()
	p.transport.CloseIdleConnections()
}

// Root returns the certificate that commands must trust where Grants.Terminates.
func (p *Proxy) Root() (*x509.Certificate, error) {
	a, err := p.authority()
	if err != nil {
		return nil, err
	}
	return a.Root(), nil
}

// quiet keeps a command from filling the shim's log with its own mistakes.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

func (p *Proxy) greet(c *client) {
	if to, direct := dialled(c.Conn); direct {
		p.serveDirect(c, to)
		return
	}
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

func (p *Proxy) turnAway(c net.Conn) {
	full := spec.Errorf(spec.LimitExceeded, "the sandbox already has %d connections to the proxy", MaxConnections).
		WithHint("close some, or run fewer downloads at once")
	if _, direct := dialled(c); direct {
		p.config.Notify(full)
		resetOnClose(c)
		return
	}
	_ = failure(full).Write(c)
}

// handover is the HTTP server's listener: it yields the connections that
// turned out to speak HTTP. Each is a client, or TLS on one.
type handover struct {
	conns  chan net.Conn
	closed <-chan struct{}
}

func (h *handover) give(c net.Conn) {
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

func (*handover) Addr() net.Addr { return net.TCPAddrFromAddrPort(Address()) }

func (*handover) Close() error { return nil }

type clientKey struct{}

func clientContext(base context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	c := conn.(*client)
	// ReverseProxy aborts a response that the server cut short only if the context has
	// ServerContextKey. Without it, the client would take a part for the whole.
	ctx := context.WithValue(c.ctx, http.ServerContextKey, base.Value(http.ServerContextKey))
	return context.WithValue(ctx, clientKey{}, c)
}
