package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"realm/spec"
)

// fixture is a proxy for which every name is 127.0.0.1, except that those
// under .invalid do not resolve. httptest's certificate is for example.com and
// the names below it.
type fixture struct {
	*testing.T
	*Proxy
	*Server

	mu      sync.Mutex
	notices []string
	// run stands for the user's programs.
	run       func(argv []string, stdin string) (string, error)
	decisions []Decision
	lookups   []string
	env       map[string]string
	auditErr  error
	roots     *x509.CertPool
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, roots: x509.NewCertPool()}
	f.Proxy = New(Config{
		Notify: func(e *spec.Error) { f.set(func() { f.notices = append(f.notices, e.Error()) }) },
		Expose: func(netip.Addr, []int) bool { return true },
		Caller: askedByCurl,
		Getenv: func(name string) string { defer f.lock()(); return f.env[name] },
		Run: func(_ context.Context, argv []string, stdin []byte, _ ...string) ([]byte, error) {
			defer f.lock()()
			out, err := f.run(argv, string(stdin))
			return []byte(out), err
		},
		Record: func(d Decision) error {
			defer f.lock()()
			f.decisions = append(f.decisions, d)
			return f.auditErr
		},
		Lookup: func(_ context.Context, _, name string) ([]netip.Addr, error) {
			defer f.lock()()
			if f.lookups = append(f.lookups, name); strings.HasSuffix(name, ".invalid.") {
				return nil, errors.New("no such host")
			}
			return []netip.Addr{Address().Addr()}, nil
		},
		Upstream: func(u *url.URL) (*url.URL, error) {
			defer f.lock()()
			return UpstreamFrom(func(name string) string { return f.env[name] })(u)
		},
		TLS: &tls.Config{RootCAs: f.roots},
	})
	f.Server = f.Serve(listen(t))
	t.Cleanup(f.Proxy.Close)
	return f
}

func (f *fixture) lock() func() { f.mu.Lock(); return f.mu.Unlock }

func (f *fixture) set(change func()) { defer f.lock()(); change() }

func (f *fixture) change(edit func(*Grants)) {
	g := f.grants.get().Plus(Grants{})
	edit(&g)
	f.SetGrants(g)
}

func (f *fixture) grant(e spec.EgressEntry) string {
	f.change(func(g *Grants) { g.Entries = append(g.Entries, e) })
	return e.Endpoint().String()
}

// allow grants a name at a local server's port, and returns HOST:PORT.
func (f *fixture) allow(host string, l net.Listener) string {
	return f.grant(spec.EgressEntry{Host: host, Port: portOf(l), Private: true})
}

func (f *fixture) seen() ([]Decision, []string) {
	defer f.lock()()
	return slices.Clone(f.decisions), slices.Clone(f.lookups)
}

func (f *fixture) last() Decision {
	decisions, _ := f.seen()
	return decisions[len(decisions)-1]
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

// serve runs handle on each connection to a new local listener.
func serve(t testing.TB, handle func(net.Conn)) net.Listener {
	l := listen(t)
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() { defer c.Close(); handle(c) }()
		}
	}()
	return l
}

func echo(c net.Conn) { _, _ = io.Copy(c, c) }

// site answers with what it was asked.
func (f *fixture) site(secure bool) net.Listener {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %s key=%q upgrade=%q", r.Host, r.RequestURI, r.Header["X-Key"], r.Header.Get("Upgrade"))
	}))
	s.Config.ErrorLog = quiet()
	if secure {
		s.StartTLS()
		f.roots.AddCert(s.Certificate())
	} else {
		s.Start()
	}
	f.Cleanup(s.Close)
	return s.Listener
}

// peer is a command's end of a connection.
type peer struct {
	*net.TCPConn
	t      testing.TB
	reader *bufio.Reader
}

func dialPeer(t testing.TB, addr net.Addr) *peer {
	c, err := net.Dial("tcp", addr.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	return &peer{c.(*net.TCPConn), t, bufio.NewReader(c)}
}

func (f *fixture) peer() *peer { return dialPeer(f.T, f.Addr()) }

func (p *peer) Read(b []byte) (int, error) { return p.reader.Read(b) }

func (p *peer) rest() string {
	data, _ := io.ReadAll(p.reader)
	return string(data)
}

// ask sends a request's line and headers, and returns the status and body.
func (p *peer) ask(line string, headers ...string) string {
	p.t.Helper()
	if !slices.ContainsFunc(headers, func(h string) bool { return strings.HasPrefix(h, "Host:") }) {
		headers = append(headers, "Host: ignored.example.com")
	}
	fmt.Fprintf(p, "%s HTTP/1.1\r\n%s\r\n\r\n", line, strings.Join(headers, "\r\n"))
	r, err := http.ReadResponse(p.reader, nil)
	if err != nil {
		p.t.Fatalf("%s: %v", line, err)
	}
	if strings.HasPrefix(line, "CONNECT") && r.StatusCode == http.StatusOK || r.StatusCode == http.StatusSwitchingProtocols {
		return r.Status
	}
	body, _ := io.ReadAll(r.Body)
	return r.Status + " " + string(body)
}

func want(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %q, want %q in it", got, part)
		}
	}
}

func askedByCurl(net.Addr, netip.AddrPort) []string { return []string{"curl"} }
