package egress

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"

	"golang.org/x/net/proxy"

	"realm/spec"
)

// getOverTLS returns the whole response, or the error.
func (f *fixture) getOverTLS(c net.Conn, serverName string) string {
	secure := tls.Client(c, &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
	if _, err := fmt.Fprint(secure, "GET / HTTP/1.0\r\n\r\n"); err != nil {
		return err.Error()
	}
	response, _ := io.ReadAll(secure)
	return string(response)
}

func (f *fixture) socks(target string) (net.Conn, error) {
	dialer, _ := proxy.SOCKS5("tcp", f.Addr().String(), nil, proxy.Direct)
	c, err := dialer.Dial("tcp", target)
	if err == nil {
		f.Cleanup(func() { c.Close() })
	}
	return c, err
}

// splitter sends its first TLS record as records of one byte each.
type splitter struct {
	net.Conn
	done bool
}

func (s *splitter) Write(b []byte) (int, error) {
	if s.done {
		return s.Conn.Write(b)
	}
	s.done = true
	var records []byte
	for _, one := range b[5:] {
		records = append(records, b[0], b[1], b[2], 0, 1, one)
	}
	_, err := s.Conn.Write(records)
	return len(b), err
}

func TestServerNameMustMatchTheTunnel(t *testing.T) {
	f := newFixture(t)
	site := f.site(true)
	named, literal := f.allow("example.com", site), f.allow("127.0.0.1", site)
	viaConnect := func(target string) net.Conn {
		p := f.peer()
		want(t, p.ask("CONNECT "+target), "200")
		return p
	}
	for via, open := range map[string]func(string) net.Conn{
		"connect": viaConnect,
		"split":   func(target string) net.Conn { return &splitter{Conn: viaConnect(target)} },
		"socks5": func(target string) net.Conn {
			c, err := f.socks(target)
			if err != nil {
				t.Fatal(err)
			}
			return c
		},
	} {
		for _, c := range [][3]string{
			{named, "EXAMPLE.com", "200 OK"}, {named, "other.example.com", "access denied"}, {named, "", "access denied"},
			{literal, "", "200 OK"}, {literal, "example.com", "access denied"},
		} {
			want(t, via+": "+f.getOverTLS(open(c[0]), c[1]), c[2])
			if denied := f.last().Denial != nil; denied != (c[2] != "200 OK") {
				t.Errorf("%s %v: recorded %+v", via, c, f.last())
			}
		}
	}
}

func TestServerMaySpeakFirstAndLast(t *testing.T) {
	f := newFixture(t)
	target := f.allow("example.com", serve(t, func(c net.Conn) {
		fmt.Fprint(c, "hello\n")
		heard, _ := io.ReadAll(c)
		fmt.Fprintf(c, "heard %q", heard)
	}))
	p := f.peer()
	want(t, p.ask("CONNECT "+target), "200")
	greeting, _ := p.reader.ReadString('\n')
	fmt.Fprint(p, "all")
	_ = p.CloseWrite()
	want(t, greeting+p.rest(), "hello\nheard \"all\"")

	hasty := f.peer()
	fmt.Fprintf(hasty, "CONNECT %s HTTP/1.0\r\n\r\nearly", target)
	_ = hasty.CloseWrite()
	want(t, hasty.rest(), "200", `heard "early"`)
}

func TestSOCKSRefusals(t *testing.T) {
	f := newFixture(t)
	_, err := f.socks("example.com:22")
	want(t, fmt.Sprint(err), "not allowed by ruleset")
	if d := f.last(); d.Via != "socks5" || d.Lift.AllowLine() != "realmctl allow example.com:22" {
		t.Errorf("recorded %+v", d)
	}
	for request, reply := range map[string]string{
		"\x05\x01\x02": "\x05\xff",
		"\x05\x01\x00\x05\x02\x00\x01\x7f\x00\x00\x01\x00\x16": "\x05\x00\x05\x07",
		"\x05\x01\x00\x05\x01\x00\x03\x08\x1b[2J.com\x00\x16":  "\x05\x00\x05\x02",
	} {
		p := f.peer()
		fmt.Fprint(p, request)
		want(t, p.rest(), reply)
	}
	if _, lookups := f.seen(); len(lookups) > 0 {
		t.Errorf("looked up %v", lookups)
	}
}

func TestUpstreamProxy(t *testing.T) {
	for _, scheme := range []string{"http", "socks5"} {
		f, upstream := newFixture(t), newFixture(t)
		f.set(func() {
			f.env = map[string]string{"ALL_PROXY": scheme + "://" + upstream.Addr().String(), "no_proxy": "direct.example.com"}
		})
		plain, secure := f.site(false), f.site(true)
		p := f.peer()
		want(t, f.peer().ask("CONNECT "+f.allow("example.com", secure)), "502", "the user's own proxy")
		want(t, p.ask("CONNECT "+upstream.allow("example.com", secure)), "200")
		want(t, f.getOverTLS(p, "example.com"), "200 OK")
		f.allow("example.com", plain)
		want(t, f.peer().ask("GET http://"+upstream.allow("example.com", plain)+"/"), "200")

		want(t, f.peer().ask("GET http://"+f.allow("direct.example.com", plain)+"/"), "200")
		want(t, f.peer().ask("CONNECT "+upstream.allow("unlisted.example.com", plain)), "403")
		want(t, f.peer().ask("CONNECT "+f.grant(spec.EgressEntry{Host: "inner.example.com", Port: portOf(plain)})), "403", "--private")
		if decisions, _ := upstream.seen(); len(decisions) != 3 {
			t.Errorf("%s: the upstream saw %+v", scheme, decisions)
		}
	}
}

func TestUpstreamResolvesWhatTheHostCannot(t *testing.T) {
	f := newFixture(t)
	upstream := serve(t, func(c net.Conn) {
		var head bytes.Buffer
		for !bytes.HasSuffix(head.Bytes(), []byte("\r\n\r\n")) {
			if _, err := io.CopyN(&head, c, 1); err != nil {
				return
			}
		}
		fmt.Fprint(c, "HTTP/1.1 200 OK\r\n\r\n", head.String())
	})
	f.set(func() { f.env = map[string]string{"https_proxy": "http://user:pass@" + upstream.Addr().String()} })
	p := f.peer()
	want(t, p.ask("CONNECT "+f.grant(spec.EgressEntry{Host: "example.invalid", Port: 22})), "200")
	want(t, p.rest(), "CONNECT example.invalid:22 ", "Proxy-Authorization: Basic dXNlcjpwYXNz")
}

func TestConnectionsAreBounded(t *testing.T) {
	f := newFixture(t)
	var peers []*peer
	for range MaxConnections {
		peers = append(peers, f.peer())
	}
	want(t, f.peer().rest(), "503 LIMIT_EXCEEDED")
	want(t, peers[0].ask("CONNECT example.com:443"), "403")
	peers[0].rest()
	want(t, f.peer().ask("CONNECT example.com:443"), "403")
	f.Server.Close()
	if _, err := peers[1].reader.ReadByte(); err != io.EOF || f.Err() == nil {
		t.Errorf("after Close: read %v, Err %v", err, f.Err())
	}
}

func TestBridgeMovesBulkBothWays(t *testing.T) {
	bridge := Bridge(listen(t), DialHost, portOf(serve(t, echo)), func() error { return nil })
	defer bridge.Close()
	sent := make([]byte, 40<<20)
	_, _ = rand.Read(sent)
	p := dialPeer(t, bridge.Addr())
	go func() { _, _ = p.Write(sent); _ = p.CloseWrite() }()
	if got := p.rest(); got != string(sent) {
		t.Errorf("%d bytes came back changed or short", len(got))
	}
}

func TestDialTriesEachAddress(t *testing.T) {
	port := uint16(portOf(serve(t, echo)))
	closed := netip.MustParseAddr("127.0.0.9")
	if _, err := dialFirst(t.Context(), []netip.Addr{closed}, port); err == nil {
		t.Fatal("connected to an address with no server")
	}
	c, err := dialFirst(t.Context(), []netip.Addr{closed, Address().Addr()}, port)
	if err != nil {
		t.Fatal(err)
	}
	c.Close()
}
