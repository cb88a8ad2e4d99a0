package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"realm/spec"
)

func TestEveryRequestOnAConnectionIsChecked(t *testing.T) {
	f := newFixture(t)
	site := f.site(false)
	allowed, other := f.allow("a.example.com", site), fmt.Sprintf("b.example.com:%d", portOf(site))
	p := f.peer()
	want(t, p.ask("GET http://"+allowed+"/x%2Fy?a;b", "Host: "+other), "200", allowed+" /x%2Fy?a;b")
	want(t, p.ask("GET http://"+other+"/", "Host: "+allowed), "403", "EGRESS_DENIED", "realmctl allow "+other)
	want(t, p.ask(fmt.Sprintf("GET http://A.Example.com.:%d/", portOf(site))), "200", allowed)
	decisions, lookups := f.seen()
	if len(decisions) != 3 || decisions[0].Denial != nil || decisions[1].Denial == nil || strings.Contains(fmt.Sprint(lookups), "b.example") {
		t.Errorf("decisions %+v, lookups %v", decisions, lookups)
	}
	f.allow("b.example.com", site)
	want(t, p.ask("GET http://"+other+"/"), "200")
}

func TestNameOfALoopbackServerNeedsPrivate(t *testing.T) {
	f := newFixture(t)
	site := f.site(false)
	target := f.grant(spec.EgressEntry{Host: "example.com", Port: portOf(site)})
	want(t, f.peer().ask("GET http://"+target+"/"), "403", "realmctl allow --private "+target)
	want(t, f.peer().ask("CONNECT "+target), "403 EGRESS_DENIED", "--private")
	want(t, f.peer().ask("GET http://"+site.Addr().String()+"/"), "403")
	f.allow("example.com", site)
	want(t, f.peer().ask("GET http://"+target+"/"), "200")
	want(t, f.peer().ask("GET http://"+f.grant(spec.EgressEntry{Host: "127.0.0.1", Port: portOf(site)})+"/"), "200")
}

func TestBadRequests(t *testing.T) {
	f := newFixture(t)
	site := f.site(false)
	target := f.allow("example.com", site)
	for line, status := range map[string]string{
		"GET /": "400", "OPTIONS *": "400", "GET ftp://" + target + "/": "400", "GET http:" + target: "400",
		"GET http://localhost/": "403", "GET http://example.com:99999/": "403", "CONNECT example.com": "403", "CONNECT /x": "403",
		"GET http://" + target + "@other.example.com/":         "403",
		"GET http://" + f.allow("example.invalid", site) + "/": "EGRESS_FAILED",
	} {
		want(t, f.peer().ask(line), status)
	}
	want(t, f.peer().ask("GET http://"+target+"/", "Cookie: "+strings.Repeat("x", MaxHeaderBytes/2)), "200")
	want(t, f.peer().ask("GET http://"+target+"/", "Cookie: "+strings.Repeat("x", MaxHeaderBytes+8192)), "431")
}

func TestUnauditedConnectionIsRefused(t *testing.T) {
	f := newFixture(t)
	target := f.allow("example.com", f.site(false))
	want(t, f.peer().ask("GET http://"+target+"/"), "200")
	f.set(func() { f.auditErr = spec.Errorf(spec.AuditWriteFailed, "%w", errors.New("full")) })
	want(t, f.peer().ask("GET http://"+target+"/"), "502", "AUDIT_WRITE_FAILED")
	want(t, f.peer().ask("CONNECT "+target), "502 AUDIT_WRITE_FAILED")
}

func TestOnlyWebSocketsUpgrade(t *testing.T) {
	f := newFixture(t)
	want(t, f.peer().ask("GET http://"+f.allow("example.com", f.site(false))+"/", "Connection: Upgrade", "Upgrade: h2c"), `upgrade=""`)
	sockets := serve(t, func(c net.Conn) {
		if _, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
			fmt.Fprint(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.CopyN(c, c, 5)
		}
	})
	p := f.peer()
	want(t, p.ask("GET http://"+f.allow("example.com", sockets)+"/", "Connection: Upgrade", "Upgrade: websocket"), "101")
	fmt.Fprint(p, "frame")
	want(t, p.rest(), "frame")
}

func TestInject(t *testing.T) {
	f := newFixture(t)
	site, file := f.site(true), filepath.Join(t.TempDir(), "key")
	write := func(content string) {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	inject := func(host string, l net.Listener) string {
		return f.grant(spec.EgressEntry{Host: host, Port: portOf(l), Private: true, Inject: &spec.Inject{Header: "X-Key", File: file}})
	}
	api := inject("api.example.com", site)
	refused := func(got string, parts ...string) {
		t.Helper()
		if want(t, got, parts...); strings.Contains(got, "sesame") || strings.Contains(got, file) {
			t.Errorf("the command learns too much: %q", got)
		}
	}
	refused(f.peer().ask("GET http://"+api+"/"), "502", "no such file")
	write("sesame\n")

	p := f.peer()
	want(t, p.ask("GET http://api.example.com/v1", "X-Key: placeholder", "Connection: X-Key"), api+` /v1 key=["sesame"]`)
	want(t, p.ask("GET http://"+api+"/", "Host: other.example.com"), api+` / key=["sesame"]`)
	want(t, p.ask("GET https://"+f.allow("other.example.com", site)+"/"), "200", "key=[]")
	refused(p.ask("TRACE http://"+api+"/"), "403")
	refused(p.ask("GET http://"+inject("wrong.example.org", site)+"/"), "502", "certificate")
	refused(p.ask("GET http://"+inject("plain.example.com", f.site(false))+"/"), "502")

	inTunnel := f.peer()
	want(t, inTunnel.ask("CONNECT api.example.com:80"), "200")
	want(t, inTunnel.ask("GET /t"), api+` /t key=["sesame"]`)
	want(t, inTunnel.ask("GET http://other.example.com/"), api+` / key=["sesame"]`)

	ownTLS := f.peer()
	want(t, ownTLS.ask("CONNECT "+api), "200")
	want(t, f.getOverTLS(ownTLS, "api.example.com"), "200", "key=[]")

	write("rotated")
	want(t, p.ask("GET http://"+api+"/"), `key=["rotated"]`)
	write("sesame\nX-Other: 1")
	refused(p.ask("GET http://"+api+"/"), "502", "one line")
}
