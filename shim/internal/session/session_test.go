package session_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"realm/shim/internal/session"
	"realm/shim/internal/session/sessiontest"
	"realm/shim/tool"
	"realm/spec"
)

func wantCode(t *testing.T, what string, err error, code spec.Code) {
	t.Helper()
	if err == nil || spec.CodeOf(err) != code {
		t.Errorf("%s: got %v, want %s", what, err, code)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func endsWithin(s *sessiontest.Session, limit time.Duration) bool {
	select {
	case <-s.Ended():
		return true
	case <-time.After(limit):
		return false
	}
}

func TestEachStateRefusesACommandInItsOwnWay(t *testing.T) {
	s := sessiontest.Unbound(t)
	at := func(state tool.State, code spec.Code, records int) {
		t.Helper()
		_, err := s.Guarded(t.Context())
		wantCode(t, string(state), err, code)
		live := s.Dir.LiveRecords()
		if got := s.Snapshot().State; got != state || len(live) != records || records > 0 && live[0].State != state {
			t.Errorf("the state is %s, want %s; the records are %+v", got, state, live)
		}
	}
	at(tool.Unbound, spec.RealmUnbound, 0)
	must(t, s.Create(session.Request{PolicyPath: s.PolicyPath, Persistent: true}))
	at(tool.Connecting, spec.RealmNotActive, 1)
	if s.Fail() == nil {
		t.Fatal("it started without its workspace")
	}
	at(tool.Error, spec.RealmNotActive, 1)
	must(t, s.Stop("test"))
	at(tool.Stopping, spec.RealmStopping, 1)
	s.Destroy("test")
	at(tool.Unbound, spec.RealmStopping, 0)
}

func TestOnlyAGrantedWorkspaceIsBound(t *testing.T) {
	s := sessiontest.Unbound(t)
	must(t, os.Remove(s.PolicyPath))
	wantCode(t, "with no policy", s.Create(session.Request{PolicyPath: s.PolicyPath}), spec.PolicyDenied)
	must(t, s.Create(session.Request{PolicyPath: s.PolicyPath, GrantWithoutPolicy: true}))
	if p := s.Policy(); p.Mode != spec.FailClosed || p.EnvFiles != spec.EnvStandIn {
		t.Errorf("run's own policy is %+v", p)
	}
	wantCode(t, "under another policy", s.Create(session.Request{PolicyPath: s.PolicyPath + "2", PolicyMustMatch: true}), spec.PolicyDenied)
}

func TestWorkspacesMayNotOverlap(t *testing.T) {
	outer := sessiontest.New(t)
	outer.Write("sub/a", "")
	inner := session.New(outer.Dir, outer.Root+"/sub", "", 0o022)
	defer inner.Destroy("test")
	request := session.Request{PolicyPath: outer.PolicyPath + ".absent", GrantWithoutPolicy: true}
	wantCode(t, "inside a live session's", inner.Create(request), spec.PolicyDenied)
	outer.Destroy("test")
	must(t, inner.Create(request))
}

func TestASessionEndsWithItsLastClientUnlessItIsPersistent(t *testing.T) {
	for _, persistent := range []bool{false, true} {
		s := sessiontest.Unbound(t)
		first, _ := s.Attach()
		second, _ := s.Attach()
		must(t, s.Create(session.Request{PolicyPath: s.PolicyPath}))
		must(t, s.Create(session.Request{PolicyPath: s.PolicyPath, Persistent: persistent}))
		first()
		first()
		if got := s.Snapshot(); got.Clients != 1 || got.State != tool.Connecting {
			t.Fatalf("with one client left: %+v", got)
		}
		second()
		if _, err := s.Attach(); (err == nil) != persistent {
			t.Errorf("persistent %v: a later client got %v", persistent, err)
		}
	}
}

func TestACallKeepsASessionFromIdlingOut(t *testing.T) {
	s := sessiontest.Unbound(t, `"idleTimeoutMs": 20`)
	detach, _ := s.Attach()
	must(t, s.Create(session.Request{PolicyPath: s.PolicyPath, Persistent: true}))
	release, err := s.Hold()
	must(t, err)
	detach()
	time.Sleep(100 * time.Millisecond)
	if state := s.Snapshot().State; state != tool.Connecting {
		t.Errorf("during a call the state became %s", state)
	}
	if release(); !endsWithin(s, time.Minute) {
		t.Error("it did not end")
	}
}

func TestTheTeardownWaitsForCallsAndTakesNoNewOne(t *testing.T) {
	s := sessiontest.New(t)
	release, err := s.Hold()
	must(t, err)
	go s.Destroy("test")
	<-s.Stopping()
	_, err = s.Hold()
	wantCode(t, "a new call", err, spec.RealmStopping)
	if endsWithin(s, 50*time.Millisecond) || s.Workspace().Check() != nil {
		t.Error("the workspace was let go under a call")
	}
	if release(); !endsWithin(s, time.Minute) {
		t.Error("it did not end")
	}
}

func TestGrantsChangeWholeOrNotAtAll(t *testing.T) {
	s := sessiontest.New(t)
	_ = s.Fail()
	host := spec.Grants{EgressAllow: []spec.EgressEntry{{Host: "example.com", Port: 443}}}
	granted := func() int { return len(s.Policy().EgressAllow) }
	_, err := s.Allow(t.Context(), session.Change{Grants: host.Plus(spec.Grants{HostPorts: []int{spec.ProxyPort}})})
	if wantCode(t, "the proxy's own port", err, spec.PolicyDenied); granted() != 0 {
		t.Error("half of a refused change is in force")
	}
	if _, err = s.Allow(t.Context(), session.Change{Grants: host}); err != nil || granted() != 1 {
		t.Errorf("allow: %v, with %d entries", err, granted())
	}
	if _, err = s.Revoke(t.Context(), session.Change{Grants: host}); err != nil || granted() != 0 {
		t.Errorf("revoke: %v, with %d entries", err, granted())
	}
}

func TestReloadAppliesWhatALiveSessionCanTake(t *testing.T) {
	s := sessiontest.New(t)
	_ = s.Fail()
	s.WritePolicy(`"hostPorts": [5432]`, `"limits": {"pids": 99}`)
	if !s.Status().PolicyChanged {
		t.Error("status does not see the edit")
	}
	got, err := s.Reload(t.Context(), nil)
	must(t, err)
	if p := s.Policy(); fmt.Sprint(got.Applied) != "[hostPorts]" || len(got.Pending) != 1 || !slices.Contains(p.HostPorts, 5432) || p.Limits.Pids == 99 {
		t.Errorf("got %+v", got)
	}
	s.WritePolicy(`"unknown": 1`)
	if _, err := s.Reload(t.Context(), nil); err == nil || len(s.Policy().HostPorts) != 1 {
		t.Errorf("a broken file gave %v, and left %v", err, s.Policy().HostPorts)
	}
}

func TestReapTakesOnlyWhatHasNoShim(t *testing.T) {
	live := sessiontest.New(t)
	dead := session.New(live.Dir, spec.Resolve(t.TempDir()), "", 0o022)
	defer dead.Destroy("test")
	must(t, dead.Create(session.Request{PolicyPath: live.PolicyPath + ".absent", GrantWithoutPolicy: true}))
	before := len(live.Dir.Keys())
	if session.Reap(live.Dir); before != 2 || !slices.Equal(live.Dir.Keys(), []string{live.Key}) {
		t.Errorf("of %d, %v are left", before, live.Dir.Keys())
	}
}
