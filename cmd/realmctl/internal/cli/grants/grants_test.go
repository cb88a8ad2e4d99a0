package grants

import (
	"slices"
	"testing"

	"realm/shim/tool"
	"realm/spec"
)

func TestParseForward(t *testing.T) {
	for arg, want := range map[string][2]int{"3000": {3000, 3000}, "3000:8080": {3000, 8080}, "3000:0": {3000, 0}, "0": {}, "65536": {}, "80:": {}, "-1": {}, "1:2:3": {}} {
		if port, hostPort, err := parseForward(arg); [2]int{port, hostPort} != want || (err == nil) != (want[0] != 0) {
			t.Errorf("%q: got %d, %d (%v)", arg, port, hostPort, err)
		}
	}
}

func TestOnlyAWholeAnswerOrItsLetterCounts(t *testing.T) {
	for line, want := range map[string]string{"": tool.AnswerNo, " O ": tool.AnswerOnce, "session": answerSession, "a": answerAlways, "n": tool.AnswerNo, "v": tool.AnswerNever, "y": "", "al": ""} {
		if got := readAnswer(line); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestAMountIsRevokedByEitherEnd(t *testing.T) {
	have := spec.Grants{Mounts: []spec.Mount{{Source: "/srv/data", Target: "/data", Writable: true}}}
	for path, found := range map[string]bool{"/srv/data": true, "/data": true, "/srv": false} {
		got, err := granted(spec.Grants{Mounts: []spec.Mount{{Source: path}}}, have)
		if (err == nil) != found || slices.Equal(got.Mounts, have.Mounts) != found {
			t.Errorf("%s: got %v (%v)", path, got.Mounts, err)
		}
	}
}

func TestRevokingSaysWhatStillLeadsThere(t *testing.T) {
	revoked := spec.Grants{EgressAllow: []spec.EgressEntry{{Host: "a.example.com", Port: 443}, {Host: "example.org", Port: 443}}}
	if notices := stillAllowed(revoked, tool.Egress{Session: []spec.EgressEntry{{Host: "*.example.com", Port: 443}}}); len(notices) != 1 {
		t.Errorf("got %v", notices)
	}
}
