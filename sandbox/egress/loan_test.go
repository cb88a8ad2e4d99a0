package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"realm/spec"
)

func loanTo(host string, plain bool, err error) Loan {
	return Loan{Name: "KEY", StandIn: "on-loan", Hosts: []string{host}, Plain: plain, Value: func(context.Context) (string, error) { return value, err }}
}

func TestLoanIsSwappedAndHidden(t *testing.T) {
	f := newFixture(t)
	a := f.api("api.example.com", true, nil, echoKey)
	f.change(func(g *Grants) { g.Loans = []Loan{loanTo("api.example.com", false, nil)} })
	got := do(f.client(), "GET", a.url, "", "Authorization", "on-loan")
	want(t, got+a.take(), "200", "key ****", "Authorization:["+value+"]")
	omits(t, got, "sesame")
	want(t, f.peer().ask("GET http://"+f.allow("api.example.com", f.site(false))+"/", "X-Key: on-loan"), "200", "on-loan")

	f.change(func(g *Grants) { g.Loans = []Loan{loanTo("api.example.com", false, errors.New("it has expired"))} })
	want(t, do(f.client(), "GET", a.url, "", "Authorization", "on-loan"), "502", "KEY", "expired")
	omits(t, a.take(), "Authorization")
}

func TestPlainLoanReachesTheUsersMachine(t *testing.T) {
	f := newFixture(t)
	site := f.site(false)
	f.change(func(g *Grants) { g.Loans = []Loan{loanTo(HostName, true, nil)} })
	target := f.grant(spec.EgressEntry{Host: HostName, Port: portOf(site)})
	want(t, f.peer().ask("GET http://"+target+"/", "X-Key: on-loan"), "403", "--private")

	f.allow(HostName, site)
	heard := fmt.Sprintf(`localhost:%d / key=["%s"]`, portOf(site), strings.Repeat("*", len(value)))
	want(t, f.peer().ask("GET http://"+target+"/", "X-Key: on-loan"), heard)
	tunnel := f.peer()
	want(t, tunnel.ask("CONNECT "+target), "200")
	want(t, tunnel.ask("GET /", "X-Key: on-loan"), heard)
	if _, lookups := f.seen(); len(lookups) > 0 {
		t.Errorf("looked up %q", lookups)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestFilterSeesItsServersRequests(t *testing.T) {
	f := newFixture(t)
	a := f.api("auth.example.com", false, nil, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	to, _ := spec.ParseEgressEntry(a.target)
	f.change(func(g *Grants) {
		g.Filters = []Filter{{to.Endpoint(), func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				r.Body, r.ContentLength = io.NopCloser(strings.NewReader("filtered")), -1
				return next.RoundTrip(r)
			})
		}}}
	})
	want(t, do(f.client(), "POST", a.url, "sent"), "200", "filtered")
}

func TestQuietHostIsOnlyLogged(t *testing.T) {
	f := newFixture(t)
	f.change(func(g *Grants) { g.Quiet = []string{"*.telemetry.example.com"} })
	_, leave := f.Attend()
	want(t, f.peer().ask("CONNECT a.telemetry.example.com:443"), "403")
	leave()
	want(t, f.peer().ask("CONNECT other.example.com:443"), "403")

	lines := 0
	ledger := NewLedger(func(Decision, int) error { lines++; return nil })
	defer ledger.Flush()
	watcher := ledger.Watch()
	decisions, _ := f.seen()
	for _, d := range decisions {
		_ = ledger.Record(d)
	}
	if notices := watcher.Take(); lines != 2 || len(ledger.Refusals()) != 1 || len(notices) != 1 || !strings.Contains(notices[0].Message, "other") {
		t.Errorf("%d lines, the refusals %v and the notices %v", lines, ledger.Refusals(), notices)
	}
}
