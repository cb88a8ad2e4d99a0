package inspect

import (
	"strings"
	"testing"

	"realm/shim/tool"
	"realm/spec"
)

func TestAnEndpointIsToldFromAPath(t *testing.T) {
	for arg, want := range map[string]bool{"example.com:443": true, "[::1]:80": true, "./example.com:443": false, "notes:today": false, ".env": false} {
		if _, got := asEndpoint(arg); got != want {
			t.Errorf("%q: got %v", arg, got)
		}
	}
}

func TestWhyNamesWhatDecides(t *testing.T) {
	state := tool.Egress{
		Policy:  []spec.EgressEntry{{Host: "*.example.com", Port: 443}},
		Session: []spec.EgressEntry{{Host: "example.org", Port: 443, Private: true}},
		Denied:  []tool.Denied{{Host: "inner.example.com", Port: 443, Private: true}},
	}
	for host, want := range map[string]struct {
		allowed bool
		says    string
	}{
		"a.example.com":     {true, "in the policy's egressAllow matches, while the name resolves to public"},
		"example.org":       {true, "this session's grant"},
		"inner.example.com": {false, "--private"},
		"example.com":       {false, "realmctl allow example.com:443"},
	} {
		if v := judgeEgress(state, spec.Endpoint{Host: host, Port: 443}); v.Allowed != want.allowed || !strings.Contains(v.Reason+v.Hint, want.says) {
			t.Errorf("%s: got %+v", host, v)
		}
	}
}

func TestTheSubjectOfAnAuditLine(t *testing.T) {
	for want, line := range map[string]tool.AuditLine{
		`echo "a b" ""`:        {Detail: map[string]any{"argv": []any{"echo", "a b", ""}}},
		"[script of 12 bytes]": {Detail: map[string]any{"scriptBytes": 12.0}},
		"a.go":                 {Detail: map[string]any{"path": "a.go"}, Reason: "refused"},
		"refused":              {Reason: "refused"},
	} {
		if got := subject(line); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
