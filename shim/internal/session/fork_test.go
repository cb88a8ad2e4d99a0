package session

import (
	"slices"
	"testing"

	"realm/spec"
)

func TestAForksPolicyLetsNoWriteOut(t *testing.T) {
	gitDir := t.TempDir()
	policy := spec.Policy{GitDir: gitDir, Mounts: []spec.Mount{{Source: gitDir, Writable: true}, {Source: "/srv/data", Writable: true}}}
	got := inFork(policy)
	if got.GitDir != "" || !slices.Equal(got.Mounts, []spec.Mount{{Source: "/srv/data"}}) || !policy.Mounts[1].Writable {
		t.Errorf("got %+v, from %+v", got.Mounts, policy.Mounts)
	}
}
