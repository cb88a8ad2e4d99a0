package narrow

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"testing"

	"realm/spec"
)

var (
	api      = spec.Endpoint{Host: "api.example.com", Port: 443}
	narrowed = []spec.EgressEntry{
		{Host: api.Host, Port: 443, Requests: &spec.Requests{Methods: []string{"GET"}, Paths: []string{"/pub/**", "/docs/*.txt"}}},
		{Host: api.Host, Port: 443, Requests: &spec.Requests{Methods: []string{"POST"}, Paths: []string{"/v1/messages"}}},
		{Host: api.Host, Port: 443, Requests: &spec.Requests{Methods: []string{"HEAD"}}},
		{Host: "other.example.com", Port: 443},
	}
	unclearPaths = []string{
		"/pub/../admin", "/pub/./a", "/pub/%2e%2e/admin", "/pub/.%2E/admin", "/pub/..;/admin", "/pub/.. /admin", "/pub/..", "/pub//a", "/pub/;/a",
		"/pub/a%2fb", "/pub%2Fa", "/pub/..%5cadmin", `/pub/a\b`, "/pub/%252e%252e/admin", "/pub/%25u002e", "/pub/%c0%ae%c0%ae/admin",
		"/pub/%ef%bc%8e%ef%bc%8e/admin", "/pub/a%00", "/pub/a%0d%0a", "/docs/secret%3f.txt", "/docs/secret%23.txt", "/pub/%zz", "*", "",
	}
)

func TestJudge(t *testing.T) {
	for line, want := range map[string]bool{
		"GET /pub/a/b": true, "GET /pub/": true, "GET /%70ub/a%20b": true, "GET /pub/.well-known/100%25": true, "GET /docs/a.txt": true,
		"POST /v1/messages": true, "HEAD /@scope%2fname": true,
		"POST /pub/a": false, "GET /v1/messages": false, "get /pub/a": false, "GET /public": false, "GET /PUB/a": false, "GET /docs/a/b.txt": false,
		"GET /docs/secret;.txt": false, "POST /v1/messages/": false, "POST /v1/messages;x": false,
	} {
		method, target, _ := strings.Cut(line, " ")
		if err := Judge(narrowed, api, method, target); (err == nil) != want {
			t.Errorf("%s: got %v", line, err)
		}
	}
	for _, target := range unclearPaths {
		if err := Judge(narrowed, api, "GET", target); err == nil || errors.Is(err, ErrNoMatch) {
			t.Errorf("%s: got %v", target, err)
		}
	}
}

func TestAnOpenEntryWidensANarrowedOne(t *testing.T) {
	open := spec.EgressEntry{Host: api.Host, Port: 443}
	if spec.GrantsEgress(narrowed, open) || !spec.GrantsEgress(narrowed, narrowed[1]) || spec.GrantsEgress(narrowed[:1], narrowed[1]) {
		t.Error("a narrowed entry grants itself, and no more")
	}
	wide := append(narrowed[:3:3], open)
	if match, _ := spec.MatchEgress(wide, api); match.Requests != nil || Judge(wide, api, "PUT", "/..") != nil {
		t.Errorf("still narrowed: %v", match.Requests)
	}
}

// FuzzRequestPath reads each allowed path as the most eager server would:
// decoded again and again, with backslashes for slashes, and cleaned.
func FuzzRequestPath(f *testing.F) {
	for _, target := range append(unclearPaths, "/pub/a;b/c%20d") {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		if Judge([]spec.EgressEntry{{Host: api.Host, Port: 443, Requests: &spec.Requests{Paths: []string{"/pub/**"}}}}, api, "GET", target) != nil {
			return
		}
		read := target
		for range 3 {
			if decoded, err := url.PathUnescape(read); err == nil {
				read = decoded
			}
			read, _, _ = strings.Cut(strings.ReplaceAll(read, `\`, "/"), "?")
			if !spec.Within(path.Clean(read), "/pub") {
				t.Fatalf("%q is allowed, and can be read as %q", target, read)
			}
		}
	})
}
