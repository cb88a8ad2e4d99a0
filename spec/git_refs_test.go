package spec_test

import (
	"testing"

	"realm/spec"
)

func TestGitGrantAllowsRef(t *testing.T) {
	g, err := spec.ParseGitGrant("Git.Example.com", []string{"agent/*", "refs/tags/v?", "wip"})
	if err != nil || g.Endpoint().String() != "git.example.com:443" {
		t.Fatal(g, err)
	}
	for ref, want := range map[string]bool{
		"refs/heads/agent/fix": true, "refs/heads/agent/a/b": true, "refs/tags/v1": true, "refs/heads/wip": true,
		"refs/heads/main": false, "refs/heads/agent": false, "refs/heads/agent/": false, "refs/tags/agent/fix": false, "refs/heads/wip2": false,
		"refs/heads/agent/../main": false, "refs/heads/agent fix": false, "refs/heads/agent/x\nrefs/heads/main": false, "agent/fix": false,
	} {
		if g.AllowsRef(ref) != want {
			t.Errorf("%q: want %v", ref, want)
		}
	}
}
