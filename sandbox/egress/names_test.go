package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"realm/spec"
)

// resolver asks the fixture's proxy, and nothing else.
func (f *fixture) resolver() func(name string) (netip.Addr, error) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { conn.Close() })
	go f.ServeDNS(conn)
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
	return func(name string) (netip.Addr, error) {
		addrs, err := resolver.LookupNetIP(f.Context(), "ip", name+".")
		if len(addrs) != 1 {
			return netip.Addr{}, fmt.Errorf("%v: %w", addrs, err)
		}
		return addrs[0], nil
	}
}

func TestOnlyAllowedNamesResolve(t *testing.T) {
	f := newFixture(t)
	lookup := f.resolver()
	f.grant(spec.EgressEntry{Host: "*.example.com", Port: 22})
	a, errA := lookup("a.example.com")
	again, _ := lookup("A.Example.com")
	b, errB := lookup("b.example.com")
	if errA != nil || errB != nil || a == b || a != again || !NameRange().Contains(a) {
		t.Errorf("got %v, %v and %v; %v, %v", a, again, b, errA, errB)
	}
	for _, name := range []string{"example.com", "intranet", "1.0.0.127.in-addr.arpa"} {
		if _, err := lookup(name); !strings.Contains(fmt.Sprint(err), "no such host") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if decisions, lookups := f.seen(); len(lookups) > 0 || len(decisions) != 1 || decisions[0].Lift.AllowLine() != "realmctl allow example.com:443" {
		t.Errorf("decisions %+v, lookups %v", decisions, lookups)
	}
}

func TestAnAddressStandsForItsName(t *testing.T) {
	f := newFixture(t)
	server := serve(t, func(c net.Conn) { fmt.Fprint(c, "hello") })
	f.allow("example.com", server)
	addr, _ := f.resolver()("example.com")
	read := func(at netip.Addr, port int) string {
		l, err := net.Listen("tcp", netip.AddrPortFrom(at, uint16(port)).String())
		if err != nil {
			t.Fatal(err)
		}
		defer f.Serve(l).Close()
		c, err := net.Dial("tcp", l.Addr().String())
		var got []byte
		if err == nil {
			defer c.Close()
			got, err = io.ReadAll(c)
		}
		return fmt.Sprint(string(got), errors.Is(err, syscall.ECONNRESET))
	}
	want(t, read(addr, portOf(server)), "hellofalse")
	want(t, read(addr.Next(), portOf(server)), "true")
	if want(t, read(addr, 0), "true"); f.last().Via != "direct" || f.last().Lift.Host != "example.com" {
		t.Errorf("recorded %+v", f.last())
	}
	p := f.peer()
	want(t, p.ask(fmt.Sprintf("CONNECT %s:%d", addr, portOf(server)))+p.rest(), "200", "hello")
}

func TestAddressesAreReusedOldestFirst(t *testing.T) {
	var n names
	first := n.addressOf("0")
	for i := range 1 << 16 {
		if addr := n.addressOf(fmt.Sprint(i + 1)); !NameRange().Contains(addr) || addr == Resolver().Addr() {
			t.Fatal(addr)
		}
	}
	if name, _ := n.at(first); name == "0" || n.addressOf(name) != first || len(n.addresses) != len(n.owners) {
		t.Errorf("%v is %q, with %d names for %d addresses", first, name, len(n.addresses), len(n.owners))
	}
}

// FuzzDNS requires a well-formed answer or none, an address only for a name
// that is granted, and only plain text in the record.
func FuzzDNS(f *testing.F) {
	for _, name := range []string{"a.example.com.", "example.org.", "\x1b[2J.example.com."} {
		query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}).Pack()
		f.Add(query)
	}
	var said string
	p := New(Config{Record: func(d Decision) error { said = d.Denial.Reason + d.Denial.Hint; return nil }, Expose: func(netip.Addr, []int) bool { return true }, Caller: askedByCurl})
	defer p.Close()
	p.SetGrants(Grants{Entries: []spec.EgressEntry{{Host: "*.example.com", Port: 443}}})
	f.Fuzz(func(t *testing.T, query []byte) {
		var reply dnsmessage.Message
		if packed := p.answerDNS(query, nil); packed != nil && reply.Unpack(packed) != nil || strings.ContainsFunc(said, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("answered %q, and recorded %q", packed, said)
		}
		for _, answer := range reply.Answers {
			if name := strings.ToLower(answer.Header.Name.String()); !strings.HasSuffix(name, ".example.com.") && !strings.HasSuffix(name, ".localhost.") {
				t.Fatalf("%q resolves", name)
			}
		}
	})
}

func TestGuessPort(t *testing.T) {
	for line, port := range map[string]int{
		"java -jar app.jar": 443, "node get.js https://Example.com:8443/a": 8443, `python3 -c get("http://example.com/")`: 80,
		"/usr/bin/ssh -o SendEnv=GIT_PROTOCOL git@example.com git-upload-pack 'a'": 22, "ssh -p 2222 me@example.com": 2222,
		"scp a me@example.com:b": 22, "nc -z example.com 25": 25, "psql -h example.com": 5432, "psql postgres://me:pw@example.com/db": 5432,
		"mysql --port=3307 -h example.com": 3307, "app http://a.example.com:81 example.com.org:82": 443, "app example.com:99999": 443, "": 443,
	} {
		if got := guessPort("example.com", []string{line, "sh"}); got != port {
			t.Errorf("%s: got %d, want %d", line, got, port)
		}
	}
}
