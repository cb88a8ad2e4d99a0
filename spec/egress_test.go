package spec_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"realm/spec"
)

func TestEgressEntrySpelling(t *testing.T) {
	parse := func(e spec.EgressEntry) error {
		data, _ := json.Marshal(map[string]any{"egressAllow": []spec.EgressEntry{e}})
		_, err := spec.ParsePolicy(data)
		return err
	}
	for _, host := range []string{"example.com", "A.Example.COM.", "*.example.com", "xn--bcher-kva.example", "1.example.com", "192.0.2.1", "2001:db8::1"} {
		if err := parse(spec.EgressEntry{Host: host, Port: 443}); err != nil {
			t.Errorf("%q: %v", host, err)
		}
	}
	for _, host := range []string{
		"", "*", "*.com", "localhost", "example.", "*example.com", "a.*.example.com", "*.*.example.com", ".example.com", "example..com",
		"example.com..", "-a.example.com", "a-.example.com", "a b.example.com", "example.com\n", "example.com:443", "https://example.com",
		"example.com/x", "u@example.com", "bücher.example", "\u212aey.example", strings.Repeat("a", 64) + ".com", strings.Repeat("a.", 127) + "com",
		"127.1", "0x7f.0.0.0x1", "192.0.2.01", "2130706433", "192.0.2.1.", "*.192.0.2.1", "192.0.2.0/24",
		"[2001:db8::1]", "2001:DB8::1", "2001:0db8::1", "fe80::1%eth0", "::ffff:192.0.2.1",
	} {
		if err := parse(spec.EgressEntry{Host: host, Port: 443}); spec.CodeOf(err) != spec.SchemaInvalid || !strings.Contains(err.Error(), "egressAllow[0].host") {
			t.Errorf("%q: got %v", host, err)
		}
	}
	for _, e := range []spec.EgressEntry{
		{Host: "example.com"},
		{Host: "example.com", Port: 65536},
		{Host: "*.example.com", Port: 443, Inject: &spec.Inject{Header: "X-Key", File: "/key"}},
		{Host: "example.com", Port: 443, Inject: &spec.Inject{Header: "X Key", File: "/key"}},
		{Host: "example.com", Port: 443, Inject: &spec.Inject{Header: "HOST", File: "/key"}},
		{Host: "example.com", Port: 443, Inject: &spec.Inject{Header: "X-Key", File: "key"}},
	} {
		if err := parse(e); spec.CodeOf(err) != spec.SchemaInvalid {
			t.Errorf("%+v: got %v", e, err)
		}
	}
}

func TestMatchEgress(t *testing.T) {
	entries := []spec.EgressEntry{
		{Host: "Example.COM.", Port: 443}, {Host: "*.example.org", Port: 443}, {Host: "db.example.org", Port: 443, Private: true},
		{Host: "2001:db8::1", Port: 22}, {Host: "api.example.net", Port: 8443, Inject: &spec.Inject{Header: "X-Key", File: "/key"}},
	}
	for _, c := range []struct {
		host                   string
		port                   int
		tunnel, plain, private bool
	}{
		{"example.com", 443, true, true, false},
		{"EXAMPLE.com.", 443, true, true, false},
		{"example.com", 80, false, false, false},
		{"www.example.com", 443, false, false, false},
		{"example.com.example.net", 443, false, false, false},
		{"a.b.example.org", 443, true, true, false},
		{"example.org", 443, false, false, false},
		{"badexample.org", 443, false, false, false},
		{"db.example.org", 443, true, true, true},
		{"2001:db8::1", 22, true, true, false},
		{"api.example.net", 80, false, true, false},
		{"api.example.net", 443, false, false, false},
	} {
		to, err := spec.NewEndpoint(c.host, c.port)
		match, tunnel := spec.MatchEgress(entries, to)
		_, plain := spec.MatchPlainEgress(entries, to)
		if err != nil || tunnel != c.tunnel || plain != c.plain || match.Private != c.private {
			t.Errorf("%+v: got tunnel %v, plain %v, %+v, %v", c, tunnel, plain, match, err)
		}
	}
}

func TestAllowLineParsesBack(t *testing.T) {
	for text, line := range map[string]string{
		"Example.com.:443": "example.com:443", "*.example.com:80": "'*.example.com:80'", "[2001:db8::1]:22": "'[2001:db8::1]:22'",
	} {
		if e, err := spec.ParseEgressEntry(text); err != nil || e.AllowLine() != "realmctl allow "+line {
			t.Errorf("%q: got %q, %v", text, e.AllowLine(), err)
		}
	}
	for _, text := range []string{"example.com", "example.com:", "example.com:0", "example.com:+1", "example.com:https", "https://example.com", ":443"} {
		if _, err := spec.ParseEgressEntry(text); spec.CodeOf(err) != spec.SchemaInvalid {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestInjectFileMustBeOutOfSight(t *testing.T) {
	shown, private := spec.Resolve(t.TempDir()), spec.Resolve(t.TempDir())
	for link, target := range map[string]string{private + "/in": shown + "/key", shown + "/out": private + "/key"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	for file, want := range map[string]spec.Code{
		private + "/key": "", filepath.Join(shown, "key"): spec.PolicyDenied, private + "/in": spec.PolicyDenied, shown + "/out": spec.PolicyDenied,
	} {
		err := spec.CheckInjectFiles([]spec.EgressEntry{{Inject: &spec.Inject{File: file}}}, []string{shown})
		if spec.CodeOf(err) != want {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}
