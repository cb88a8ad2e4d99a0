package egress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"realm/spec"
)

// serveHTTP runs for every request, so a kept-alive connection earns no trust.
func (p *Proxy) serveHTTP(w http.ResponseWriter, in *http.Request) {
	c := in.Context().Value(clientKey{}).(*client)
	if in.Method == http.MethodConnect && c.tunnelled == nil {
		p.serveConnect(w, in, c)
		return
	}
	r, err := p.destination(in, c)
	if err == nil {
		err = p.forward(w, in, r)
	}
	if err != nil {
		refuse(w, err)
	}
}

func (p *Proxy) serveConnect(w http.ResponseWriter, in *http.Request, c *client) {
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	c.putBack(bytes.Clone(early))
	port, _ := strconv.Atoi(in.URL.Port())
	p.tunnel(c, "connect", in.URL.Hostname(), port, func(err error) {
		if err != nil {
			_ = failure(err).Write(c)
			return
		}
		_, _ = io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n")
	})
}

func (p *Proxy) destination(in *http.Request, c *client) (request, error) {
	usual := map[string]string{"http": "80", "https": "443"}[in.URL.Scheme]
	switch {
	case in.Method == http.MethodConnect || in.URL.Opaque != "":
	case c.tunnelled != nil:
		return *c.tunnelled, nil
	case usual != "":
		port, _ := strconv.Atoi(cmp.Or(in.URL.Port(), usual))
		return p.parse("http", in.URL.Hostname(), port)
	}
	return request{}, spec.Errorf(spec.SchemaInvalid, "this is the sandbox's proxy, which takes a full http or https URL, CONNECT or SOCKS5").
		WithHint("set it as the program's proxy, not as its server")
}

type routeKey struct{}

func (p *Proxy) forward(w http.ResponseWriter, in *http.Request, r request) error {
	entry, ok := spec.MatchPlainEgress(p.config.Entries(), r.to)
	if !ok {
		return p.denyUnlisted(r)
	}
	scheme, secret := in.URL.Scheme, ""
	if entry.Inject != nil {
		scheme, r.to.Port = "https", entry.Port
		if method := strings.ToUpper(in.Method); method == http.MethodTrace || method == "TRACK" {
			return p.deny(r, nil, spec.Errorf(spec.EgressDenied, "%s to %s would echo the injected header", method, r.to).WithHint("use another method"))
		}
	}
	way, err := p.admit(in.Context(), r, entry, scheme, entry.Inject != nil)
	if err == nil && entry.Inject != nil {
		secret, err = readSecret(entry.Inject.File)
	}
	if err != nil {
		return err
	}
	// Keeps net/http from guessing a type that the server did not give.
	w.Header()["Content-Type"] = nil
	(&httputil.ReverseProxy{
		Rewrite: func(pr *httputil.ProxyRequest) {
			aim(pr.Out, scheme, r.to)
			pr.Out.URL.RawQuery = in.URL.RawQuery
			if entry.Inject != nil {
				pr.Out.Header.Set(entry.Inject.Header, secret)
			}
		},
		Transport:     p.transport,
		FlushInterval: -1,
		BufferPool:    buffers{},
		ErrorLog:      quiet(),
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, err) },
	}).ServeHTTP(w, in.WithContext(context.WithValue(in.Context(), routeKey{}, way)))
	return nil
}

// aim makes a request name the host that was checked, whatever its Host said.
func aim(out *http.Request, scheme string, to spec.Endpoint) {
	out.URL.Scheme, out.URL.Host, out.URL.User = scheme, to.String(), nil
	out.Host = strings.TrimSuffix(to.String(), map[string]string{"http": ":80", "https": ":443"}[scheme])
	// After an upgrade to HTTP/2, further requests would go unchecked.
	if !strings.EqualFold(out.Header.Get("Upgrade"), "websocket") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
}

// newTransport returns one that follows the route in each request's context,
// and so never resolves a name a second time.
func (p *Proxy) newTransport() *http.Transport {
	routeOf := func(ctx context.Context) *route { return ctx.Value(routeKey{}).(*route) }
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) { return routeOf(r.Context()).upstream, nil },
		DialContext: func(ctx context.Context, network, upstream string) (net.Conn, error) {
			if way := routeOf(ctx); way.upstream == nil {
				return p.dial(ctx, way)
			}
			return (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, network, upstream)
		},
		TLSClientConfig:        p.config.TLS,
		TLSHandshakeTimeout:    dialLimit,
		DisableCompression:     true,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		MaxConnsPerHost:        MaxConnections,
		IdleConnTimeout:        idleLimit,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// buffers are large because each one costs a download two system calls.
type buffers struct{}

type buffer [256 << 10]byte

var spareBuffers = sync.Pool{New: func() any { return new(buffer) }}

func (buffers) Get() []byte  { return spareBuffers.Get().(*buffer)[:] }
func (buffers) Put(b []byte) { spareBuffers.Put((*buffer)(b)) }

func refuse(w http.ResponseWriter, err error) {
	response := failure(err)
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}

// failure tells a denial, which the user can lift, from a host that is down.
func failure(err error) *http.Response {
	e, ok := errors.AsType[*spec.Error](err)
	if !ok {
		e = spec.Errorf(spec.EgressFailed, "%w", err)
	}
	status := map[spec.Code]int{spec.EgressDenied: http.StatusForbidden, spec.SchemaInvalid: http.StatusBadRequest}[e.Code]
	return answer(cmp.Or(status, http.StatusBadGateway), e)
}

// answer names the code in the status line too, since that is all that many
// programs show of a failed CONNECT.
func answer(status int, e *spec.Error) *http.Response {
	body := fmt.Sprintf("realm: %s\nhint: %s\n", e.Error(), e.Hint)
	return &http.Response{
		StatusCode: status, Status: fmt.Sprintf("%d %s", status, e.Code), ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header:        http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Realm-Error": {string(e.Code)}},
		ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
}
