package egress

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"realm/sandbox/egress/internal/gitwire"
	"realm/sandbox/egress/internal/narrow"
	"realm/spec"
)

const widenHint = "the user can widen that entry's methods and paths in the policy, and run `realmctl reload`"

// judge refuses a request that the host's rule does not allow, or that the
// server might read as another.
func (p *Proxy) judge(x *exchange, c *client) error {
	in := x.in
	if c.tunnelled != nil && (c.link != nil || x.narrowed()) && !namesEndpoint(in.Host, c.tunnelled.to) {
		return p.deny(x.request, nil, spec.Errorf(spec.EgressDenied, "a request in a tunnel to %s names another host, %+.80q", x.to, in.Host).
			WithHint("connect to the host that the request is for"))
	}
	override := overridingHeader(in.Header)
	if len(x.git) > 0 && x.scheme == "https" && override == "" {
		x.gitKind, x.repository = gitwire.Classify(in)
	}
	lends := x.entry.Inject != nil || len(x.secrets)+len(x.loans) > 0
	refusal, hint := x.allowedBy(p.grants.get(), x.rule, in.Method, in.URL.EscapedPath()), "send the request without it"
	switch method := strings.ToUpper(in.Method); {
	case errors.Is(refusal, narrow.ErrNoMatch):
		hint = widenHint
	case refusal != nil:
		hint = "spell the path plainly"
	case lends && (method == http.MethodTrace || method == "TRACK"):
		refusal, hint = errors.New("it would echo the key"), "use another method"
	case !x.narrowed():
	case override != "":
		refusal = errors.New("its " + override + " header asks the server to read it as another")
	case in.ContentLength != 0 && slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, method):
		refusal = errors.New("it has a body, which a server might read as a further request")
	}
	if refusal == nil {
		return nil
	}
	// The path stays out of the reason, which is logged.
	return p.deny(x.request, nil, spec.Errorf(spec.EgressDenied, "a %.16s request to %s is refused: %w", in.Method, x.to, refusal).WithHint("%s", hint))
}

// allowedBy applies the methods and paths of g, whose rule for the host is now.
func (x *exchange) allowedBy(g Grants, now rule, method, unsafePath string) error {
	if !now.narrowed() || len(now.git) > 0 && (x.gitKind == gitwire.Read || x.gitKind == gitwire.Push) {
		return nil
	}
	return narrow.Judge(g.entriesFor(x.request), x.to, method, cmp.Or(unsafePath, "/"))
}

// namesEndpoint reports whether a Host header names to. It may lack the port, or be empty, as in HTTP/1.0.
func namesEndpoint(unsafeHost string, to spec.Endpoint) bool {
	named := url.URL{Host: unsafeHost}
	host, err := spec.NewEndpoint(named.Hostname(), to.Port)
	return unsafeHost == "" || err == nil && host == to && (named.Port() == "" || named.Port() == strconv.Itoa(to.Port))
}

// overridingHeader finds one by which web frameworks let a request replace its
// own method or path. CGI reads an underscore in the name as a hyphen.
func overridingHeader(header http.Header) string {
	for name := range header {
		switch plain := strings.ReplaceAll(strings.ToLower(name), "_", "-"); plain {
		case "x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url":
			return plain
		}
	}
	return ""
}
