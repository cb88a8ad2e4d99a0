package grant

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"realm/spec"
)

func host(name string) spec.Grants {
	return spec.Grants{EgressAllow: []spec.EgressEntry{{Host: name, Port: 443}}}
}

func policyOf(g spec.Grants) *spec.Policy { return new(spec.DefaultPolicy()).With(g) }

// The model is two sets of ports: those in the file, and those in force.
func TestSetFollowsAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set, file, open := Set{File: policyOf(spec.Grants{HostPorts: []int{1, 2}})}, map[int]bool{1: true, 2: true}, map[int]bool{1: true, 2: true}
		for range 20 {
			port, saved, allow := rapid.IntRange(1, 4).Draw(t, "port"), rapid.Bool().Draw(t, "saved"), rapid.Bool().Draw(t, "allow")
			before, was := set, slices.Clone(set.InForce().HostPorts)
			if g := (spec.Grants{HostPorts: []int{port}}); allow {
				set, _ = set.Allow(g, saved)
			} else {
				set = set.Revoke(g, saved)
			}
			if open[port] = allow; saved {
				file[port] = allow
			}
			// Reading the same file again changes nothing.
			set = set.Reread(set.File)
			for port := 1; port <= 4; port++ {
				if slices.Contains(set.InForce().HostPorts, port) != open[port] || slices.Contains(set.File.HostPorts, port) != file[port] {
					t.Fatalf("port %d: got %+v with the file %v", port, set, set.File.HostPorts)
				}
			}
			if !slices.Equal(before.InForce().HostPorts, was) {
				t.Fatal("the earlier set changed")
			}
		}
	})
}

func TestRevokingBelowARevokedWildcard(t *testing.T) {
	set := Set{File: policyOf(host("a.example.com").Plus(host("*.example.com")))}
	set = set.Revoke(host("*.example.com"), false).Revoke(host("a.example.com"), false)
	if left := set.InForce().EgressAllow; len(left) != 0 {
		t.Errorf("still allowed: %v", left)
	}
}

func TestAGitGrantReplacesOneOfItsHost(t *testing.T) {
	wide := spec.Grants{Git: []spec.GitGrant{{Host: "Git.example.com"}, {Host: "git.example.com."}}}
	narrow := spec.Grants{Git: []spec.GitGrant{{Host: "git.example.com", Push: []string{"agent/*"}}}}
	set, _ := Set{File: policyOf(wide)}.Allow(narrow, false)
	if got := set.InForce().Git; !reflect.DeepEqual(got, narrow.Git) {
		t.Errorf("got %+v", got)
	}
	if got := set.Revoke(narrow, false).InForce().Git; len(got) != 0 {
		t.Errorf("revoking left %+v", got)
	}
}

func TestTooManyGrantsAreRefused(t *testing.T) {
	_, err := Set{File: policyOf(spec.Grants{})}.Allow(spec.Grants{HostPorts: make([]int, MaxEntries+1)}, false)
	if spec.CodeOf(err) != spec.LimitExceeded {
		t.Errorf("got %v", err)
	}
}

func TestChangedAndTake(t *testing.T) {
	a, b := spec.Mount{Source: "/a", Target: "/a"}, spec.Mount{Source: "/b", Target: "/b"}
	old, now := policyOf(spec.Grants{Mounts: []spec.Mount{a, b}}), policyOf(spec.Grants{Mounts: []spec.Mount{b, a}, HostPorts: []int{}, Sign: true})
	now.Limits.Pids++
	if got := Changed(old, now); !slices.Equal(got, []string{"sign", "limits"}) {
		t.Errorf("got %q", got)
	}
	if got := Changed(Take(old, now, []string{"sign"}), now); !slices.Equal(got, []string{"limits"}) || old.Sign || Live("limits") {
		t.Errorf("got %q", got)
	}
}
