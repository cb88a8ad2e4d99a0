package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"realm/sandbox/egress/internal/gitwire"
	"realm/sandbox/egress/internal/mask"
	"realm/spec"
)

// exchange is one request on its way out, and its response on the way back.
type exchange struct {
	request
	rule
	w  http.ResponseWriter
	in *http.Request
	// scheme is how the server is reached. Only a plain loan is lent over "http".
	scheme string
	// gitKind is Other unless a git grant applies to the request.
	gitKind    gitwire.Kind
	repository string

	// A step fills in these.
	decision Decision
	// swapped replaces headers that the client sent, and added is set whatever it sent.
	swapped, added http.Header
	hidden         mask.Set
	// needs must hold for as long as the exchange lasts.
	needs []func(rule) bool
	// onResponse may change the response, or refuse it, before it is masked.
	onResponse []func(*http.Response) error
}

// errAnswered is how a step that has answered the client itself ends the exchange.
var errAnswered = errors.New("answered")

// steps prepare an allowed request, in order. Nothing has been sent when one fails.
func (p *Proxy) steps() []func(*exchange) error {
	return []func(*exchange) error{p.limitPush, p.lendInject, p.lendSecrets, p.lendLoans, p.lendGit}
}

func (p *Proxy) forward(w http.ResponseWriter, in *http.Request, c *client, r request) error {
	select {
	case p.requests <- struct{}{}:
		defer func() { <-p.requests }()
	default:
		return spec.Errorf(spec.LimitExceeded, "the sandbox already has %d requests under way", maxRequests).WithHint("send fewer at once")
	}
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	x := &exchange{request: r, w: w, in: in.WithContext(ctx), swapped: http.Header{}, added: http.Header{}}
	way, transport, err := p.place(x, c)
	if err != nil {
		return err
	}
	if err := p.judge(x, c); err != nil {
		return err
	}
	x.decision = Decision{Via: x.via, To: x.to}
	for _, step := range p.steps() {
		if err := step(x); errors.Is(err, errAnswered) {
			return nil
		} else if err != nil {
			return err
		}
	}
	// A terminated tunnel was recorded as it opened.
	if c.link == nil || len(x.decision.Lent) > 0 {
		if err := p.config.Record(x.decision); err != nil {
			return err
		}
	}
	method, path := in.Method, in.URL.EscapedPath()
	p.grants.lease(ctx, func(g Grants) bool {
		now, ok := way.allowedBy(g, x.request)
		return ok && x.allowedBy(g, now, method, path) == nil && !slices.ContainsFunc(x.needs, func(need func(rule) bool) bool { return !need(now) })
	}, cancel)
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(x.filters) > 0 {
		// The tunnel's connection to the server closes when the client leaves, but a filter
		// may have to finish its request. So use the shared transport.
		transport = p.transport
	}
	for _, filter := range x.filters {
		transport = filter.Wrap(transport)
	}
	return x.send(context.WithValue(ctx, routeKey{}, way), transport)
}

// place fills in the rule and the scheme, and returns how to reach the server.
func (p *Proxy) place(x *exchange, c *client) (way *route, _ http.RoundTripper, err error) {
	if c.link != nil {
		var ok bool
		if x.rule, ok = c.link.way.allowedBy(p.grants.get(), x.request); !ok {
			return nil, nil, p.deny(x.request, nil, spec.Errorf(spec.EgressDenied, "%s is no longer allowed", x.to))
		}
		// The entry's header is for programs that speak plain HTTP.
		x.scheme, x.entry.Inject = "https", nil
		return c.link.way, c.link.transport, nil
	}
	if x.scheme = x.in.URL.Scheme; c.tunnelled != nil {
		x.scheme = "http"
	}
	if entry, ok := spec.MatchPlainEgress(p.grants.get().Entries, x.to); ok && entry.Inject != nil {
		x.scheme, x.to.Port = "https", entry.Port
	}
	x.rule, way, err = p.admit(x.in.Context(), &x.request, x.scheme)
	return way, p.transport, err
}

// send passes the request on as net/http read it, never its bytes, so the
// server finds the same requests in the stream as the proxy did.
func (x *exchange) send(ctx context.Context, transport http.RoundTripper) (failed error) {
	w := x.w
	// Without full duplex, net/http closes the request's body as the response begins. A
	// transport that had yet to read the body's end would then hang up on the server.
	_ = http.NewResponseController(w).EnableFullDuplex()
	// Keeps net/http from guessing a type that the server did not give.
	w.Header()["Content-Type"] = nil
	if !x.hidden.Empty() {
		x.hideSecrets()
		w = &maskedWriter{w, &x.hidden}
	}
	(&httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) { x.aim(pr.Out) },
		ModifyResponse: func(response *http.Response) error {
			for _, look := range x.onResponse {
				if err := look(response); err != nil {
					return err
				}
			}
			return nil
		},
		Transport:     transport,
		FlushInterval: -1,
		BufferPool:    buffers{},
		ErrorLog:      quiet(),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			// A client that has gone needs no notice.
			if failed = x.withoutQuotes(err); errors.Is(err, context.Canceled) {
				panic(http.ErrAbortHandler)
			}
		},
	}).ServeHTTP(w, x.in.WithContext(ctx))
	if failed != nil && x.in.ContentLength != 0 {
		// The transport may still be reading the body, so no request can follow.
		w.Header().Set("Connection", "close")
	}
	return failed
}

// aim makes a request name the host that was checked, whatever its Host said.
func (x *exchange) aim(out *http.Request) {
	server := asKnownOutside(x.to).String()
	out.URL.Scheme, out.URL.Host, out.URL.User, out.URL.RawQuery = x.scheme, server, nil, x.in.URL.RawQuery
	out.Host = strings.TrimSuffix(server, map[string]string{"http": ":80", "https": ":443"}[x.scheme])
	// After an upgrade to HTTP/2, further requests would go unchecked.
	if !strings.EqualFold(out.Header.Get("Upgrade"), "websocket") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	for name, values := range x.swapped {
		if _, kept := out.Header[name]; kept && name != "Connection" && name != "Upgrade" && name != "Te" {
			out.Header[name] = values
		}
	}
	for name, values := range x.added {
		if out.Header[name] = values; values == nil {
			delete(out.Header, name)
		}
	}
}

type routeKey struct{}

func newTransport() *http.Transport {
	return &http.Transport{
		TLSHandshakeTimeout:    dialLimit,
		DisableCompression:     true,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		MaxConnsPerHost:        MaxConnections,
		IdleConnTimeout:        idleLimit,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// sharedTransport returns one that follows the route in each request's context,
// and so never resolves a name a second time.
func (p *Proxy) sharedTransport() *http.Transport {
	routeOf := func(ctx context.Context) *route { return ctx.Value(routeKey{}).(*route) }
	t := newTransport()
	t.TLSClientConfig = p.config.TLS
	t.Proxy = func(r *http.Request) (*url.URL, error) {
		way := routeOf(r.Context())
		return way.upstream, way.unresolved
	}
	t.DialContext = func(ctx context.Context, network, upstream string) (net.Conn, error) {
		if way := routeOf(ctx); way.upstream == nil {
			return p.dial(ctx, way)
		}
		return (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, network, upstream)
	}
	return t
}

// buffers are large because each one costs a download two system calls.
type buffers struct{}

type buffer [256 << 10]byte

var spareBuffers = sync.Pool{New: func() any { return new(buffer) }}

func (buffers) Get() []byte  { return spareBuffers.Get().(*buffer)[:] }
func (buffers) Put(b []byte) { spareBuffers.Put((*buffer)(b)) }

// readCloser reads a body through a filter.
type readCloser struct {
	io.Reader
	io.Closer
}
