package egress

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"realm/spec"
)

// api is a TLS server that is allowed, and that keeps what it was asked.
type api struct {
	f           *fixture
	server      *httptest.Server
	target, url string

	mu    sync.Mutex
	heard []string
}

func (f *fixture) api(host string, h2 bool, requests *spec.Requests, handler http.HandlerFunc) *api {
	a := &api{f: f}
	a.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		a.heard = append(a.heard, fmt.Sprintf("%s %s %s %v", r.Proto, r.Method, r.RequestURI, r.Header))
		a.mu.Unlock()
		if handler != nil {
			handler(w, r)
		}
	}))
	a.server.EnableHTTP2, a.server.Config.ErrorLog = h2, quiet()
	a.server.StartTLS()
	f.Cleanup(func() { a.server.CloseClientConnections(); a.server.Close() })
	f.roots.AddCert(a.server.Certificate())
	a.target = f.grant(spec.EgressEntry{Host: host, Port: portOf(a.server.Listener), Private: true, Requests: requests})
	a.url = "https://" + a.target
	return a
}

// take returns what the server has heard since the last call.
func (a *api) take() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer func() { a.heard = nil }()
	return strings.Join(a.heard, "\n")
}

// trusting is a command's TLS config: the real roots, and the session's.
func (f *fixture) trusting() *tls.Config {
	root, err := f.Root()
	if err != nil {
		f.Fatal(err)
	}
	roots := f.roots.Clone()
	roots.AddCert(root)
	return &tls.Config{RootCAs: roots}
}

func (f *fixture) client() *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Host: f.Addr().String()}), TLSClientConfig: f.trusting(), ForceAttemptHTTP2: true}
	f.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// do returns the whole response as text, or the error.
func do(c *http.Client, method, url, body string, header ...string) string {
	r, _ := http.NewRequest(method, url, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	response, err := c.Do(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.Proto, " ", response.Status, " ", response.Header, " ", string(content), " ", response.Trailer, " ", err)
}

// raw opens TLS in a tunnel, for requests that no library would send.
func (a *api) raw(protocols ...string) *tls.Conn {
	p := a.f.peer()
	want(a.f.T, p.ask("CONNECT "+a.target), "200")
	config := a.f.trusting()
	config.ServerName, _, _ = net.SplitHostPort(a.target)
	config.NextProtos = protocols
	return tls.Client(p, config)
}

// send writes requests, with HOST for the tunnel's, and returns every response.
func (a *api) send(requests string) string {
	c := a.raw()
	fmt.Fprint(c, strings.ReplaceAll(requests+"GET /pub/end HTTP/1.1\r\nHost: HOST\r\nConnection: close\r\n\r\n", "HOST", a.target))
	responses, _ := io.ReadAll(c)
	return string(responses)
}

func (a *api) issuer(t *testing.T) *x509.Certificate {
	c := a.raw()
	if err := c.Handshake(); err != nil {
		t.Fatal(err)
	}
	chain := c.ConnectionState().VerifiedChains[0]
	return chain[len(chain)-1]
}

var onlyPublic = &spec.Requests{Methods: []string{"GET", "POST"}, Paths: []string{"/pub/**"}}

func TestOnlyHostsWithARuleAreTerminated(t *testing.T) {
	f := newFixture(t)
	open, narrowed := f.api("a.example.com", false, nil, nil), f.api("b.example.com", false, onlyPublic, nil)
	if root, _ := f.Root(); !open.issuer(t).Equal(open.server.Certificate()) || !narrowed.issuer(t).Equal(root) {
		t.Error("want the real certificate for the open host, and the session's for the narrowed one")
	}
}

func TestClientGetsTheServersProtocol(t *testing.T) {
	f := newFixture(t)
	for h2, proto := range map[bool]string{false: "HTTP/1.1", true: "HTTP/2.0"} {
		a := f.api("example.com", h2, onlyPublic, nil)
		want(t, do(f.client(), "GET", a.url+"/pub/a", ""), proto+" 200")
		want(t, a.take(), proto+" GET /pub/a")
		want(t, a.send(""), "HTTP/1.1 200")
	}
}

func TestNarrowedHostRefuses(t *testing.T) {
	f := newFixture(t)
	a := f.api("example.com", false, onlyPublic, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	const hidden = "DELETE /admin HTTP/1.1\r\nHost: HOST\r\n\r\n"
	for request, status := range map[string]string{
		hidden: "403", "GET /admin HTTP/1.1\r\nHost: HOST\r\n\r\n": "403",
		"GET /pub/../admin HTTP/1.1\r\nHost: HOST\r\n\r\n":                                                                 "dot segment",
		"GET /pub/%2e%2e/admin HTTP/1.1\r\nHost: HOST\r\n\r\n":                                                             "dot segment",
		"GET /pub/..%2fadmin HTTP/1.1\r\nHost: HOST\r\n\r\n":                                                               "encoded slash",
		"GET /pub/..%2fadmin\" HTTP/1.1\r\nHost: HOST\r\n\r\n":                                                             "403",
		"GET /pub/admin HTTP/1.1\r\nHost: other.example.com\r\n\r\n":                                                       "another host",
		"GET /pub/admin HTTP/1.1\r\nHost: example.com:1\r\n\r\n":                                                           "another host",
		"GET https://other.example.com/pub/admin HTTP/1.1\r\nHost: HOST\r\n\r\n":                                           "another host",
		"GET /pub/admin HTTP/1.1\r\nHost: HOST\r\nHost: other.example.com\r\n\r\n":                                         "400",
		"CONNECT admin.example.com:443 HTTP/1.1\r\nHost: HOST\r\n\r\n":                                                     "400",
		"POST /pub/admin HTTP/1.1\r\nHost: HOST\r\nX_HTTP_Method_Override: DELETE\r\n\r\n":                                 "x-http-method-override",
		"GET /pub/a HTTP/1.1\r\nHost: HOST\r\nX-Original-URL: /admin\r\n\r\n":                                              "x-original-url",
		"GET /pub/admin HTTP/1.1\r\nHost: HOST\r\nContent-Length: 9\r\n\r\n" + hidden:                                      "it has a body",
		"POST /pub/a HTTP/1.1\r\nHost: HOST\r\nContent-Length: 0\r\nContent-Length: 60\r\n\r\n" + hidden:                   "400",
		"POST /pub/a HTTP/1.1\r\nHost: HOST\r\nTransfer-Encoding: xchunked\r\n\r\n0\r\n\r\n" + hidden:                      "501",
		"POST /pub/a HTTP/1.1\r\nHost: HOST\r\nTransfer-Encoding : chunked\r\n\r\n0\r\n\r\n" + hidden:                      "400",
		"POST /pub/a HTTP/1.1\r\nHost: HOST\r\nContent-Length: 60\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + hidden: "HTTP/1.1 ",
		"GET /pub/a HTTP/1.1\r\nHost: HOST\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + hidden:                  "403",
		"GET /pub/a HTTP/1.1\r\nHost: HOST\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n" + hidden:                        "403",
	} {
		if want(t, a.send(request), status); strings.Contains(a.take(), "admin") {
			t.Errorf("the server heard %q", request)
		}
	}
	want(t, a.send("POST /pub/a%20b?x=../%2f HTTP/1.1\r\nHost: EXAMPLE.com\r\nContent-Length: 1\r\n\r\nx"), "200")
	want(t, a.take(), "POST /pub/a%20b?x=../%2f", "GET /pub/end")
	want(t, fmt.Sprint(a.raw("postgresql").Handshake()), "access denied")
	if decisions, _ := f.seen(); strings.Contains(fmt.Sprintf("%+v", decisions), "admin") {
		t.Errorf("a path was recorded: %+v", decisions)
	}
}

func TestNarrowingHoldsWithoutTLS(t *testing.T) {
	f := newFixture(t)
	target := f.grant(spec.EgressEntry{Host: "example.com", Port: portOf(f.site(false)), Private: true, Requests: onlyPublic})
	want(t, f.peer().ask("GET http://"+target+"/pub/a"), "200")
	want(t, f.peer().ask("GET http://"+target+"/admin"), "403")
	p := f.peer()
	want(t, p.ask("CONNECT "+target), "200")
	want(t, p.ask("GET /pub/a", "Host: "+target), "200")
	want(t, p.ask("GET /admin", "Host: "+target), "403")
	want(t, p.ask("GET /pub/a"), "403", "another host")
	public := f.grant(spec.EgressEntry{Host: "a.example.com", Port: 80, Requests: onlyPublic})
	if want(t, f.peer().ask("GET http://"+public+"/pub/a"), "403", "private"); f.last().Lift != nil {
		t.Error("the user is offered a grant that would lift the narrowing")
	}
}

func TestOtherProtocolsPassASecretsHost(t *testing.T) {
	f := newFixture(t)
	f.change(func(g *Grants) { g.Secrets = []spec.Secret{{Env: "KEY", Hosts: []string{"example.com"}}} })
	greets := f.peer()
	want(t, greets.ask("CONNECT "+f.allow("example.com", serve(t, func(c net.Conn) { fmt.Fprintln(c, "SSH-2.0"); echo(c) }))), "200")
	greeting, _ := greets.reader.ReadString('\n')
	listens := f.peer()
	want(t, listens.ask("CONNECT "+f.allow("example.com", serve(t, echo))), "200")
	for _, p := range []*peer{greets, listens} {
		fmt.Fprint(p, "hello")
		_ = p.CloseWrite()
		want(t, greeting+p.rest(), "SSH-2.0\nhello")
	}
}

func TestWhatLostItsGrantEnds(t *testing.T) {
	f := newFixture(t)
	stream := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "begun")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	}
	for _, c := range []struct {
		name     string
		requests *spec.Requests
		edit     func(*spec.EgressEntry)
	}{
		{"a tunnel revoked", nil, func(e *spec.EgressEntry) { e.Host = "other.example.com" }},
		{"a tunnel no longer private", nil, func(e *spec.EgressEntry) { e.Private = false }},
		{"a tunnel narrowed", nil, func(e *spec.EgressEntry) { e.Requests = onlyPublic }},
		{"a request revoked", onlyPublic, func(e *spec.EgressEntry) { e.Host = "other.example.com" }},
		{"a request narrowed", onlyPublic, func(e *spec.EgressEntry) { e.Requests = &spec.Requests{Methods: []string{"HEAD"}} }},
	} {
		kept := f.peer()
		want(t, kept.ask("CONNECT "+f.allow("example.com", serve(t, echo))), "200")
		a := f.api("example.com", false, c.requests, stream)
		response, err := f.client().Get(a.url + "/pub/a")
		if err != nil {
			t.Fatal(err)
		}
		body := bufio.NewReader(response.Body)
		first, _ := body.ReadString('\n')
		f.change(func(g *Grants) { c.edit(&g.Entries[len(g.Entries)-1]) })
		if _, err := io.ReadAll(body); first != "begun\n" || err == nil {
			t.Errorf("%s: got %q, %v", c.name, first, err)
		}
		fmt.Fprint(kept, "still here")
		_ = kept.CloseWrite()
		want(t, kept.rest(), "still here")
	}
}

func TestResponseThatIsCutShortFails(t *testing.T) {
	f := newFixture(t)
	for _, h2 := range []bool{false, true} {
		a := f.api("example.com", h2, onlyPublic, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "half")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		})
		response, err := f.client().Get(a.url + "/pub/a")
		if err == nil {
			_, err = io.ReadAll(response.Body)
		}
		if err == nil {
			t.Errorf("with HTTP/2 %v, half a body passed for the whole", h2)
		}
	}
}
