package integration

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func TestUpAndDownAreIdempotent(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		if s := r.Status(); s.State != tool.Unbound || s.Reason != "no workspace" {
			t.Fatalf("before up: %+v", s)
		}
		r.Ctl("up").OK()
		first := r.Status()
		r.Ctl("up").OK()
		if again := r.Status(); first.State != tool.Active || again.ShimPid != first.ShimPid {
			t.Fatalf("first %+v, then %+v", first, again)
		}
		r.Ctl("ps").OK().Says(r.Workspace, "active")
		r.Ctl("down").OK()
		if left := r.Leftovers(); len(left) > 0 {
			t.Errorf("down left %q", left)
		}
		r.Ctl("down").OK()
	})
}

func TestStoredStateIsPrivateAndExact(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		var record map[string]any
		rig.Must(t, json.Unmarshal([]byte(r.Read(r.State+"/sessions/"+r.Status().SessionID+".json")), &record))
		want := []string{"containerId", "controlSocketPath", "realmId", "sessionId", "state", "workspaceRoot"}
		if keys := slices.Sorted(maps.Keys(record)); !slices.Equal(keys, want) || record["state"] != "active" || record["containerId"] == nil {
			t.Errorf("record: %v", record)
		}
		top, _ := filepath.Glob(r.State + "/*")
		below, _ := filepath.Glob(r.State + "/*/*")
		for _, path := range append(append(top, below...), r.State) {
			if info, err := os.Lstat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s: %v %v", path, info.Mode(), err)
			}
		}
	})
}

func TestLongStatePath(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		state := filepath.Join(r.Base, strings.Repeat("long-", 30))
		r.Ctl("run", "--state-dir", state, "--", "echo", "ok").Prints("ok")
	})
}

func TestTwentyUpsGiveOneShim(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		results := make([]rig.Result, 20)
		var ups sync.WaitGroup
		for i := range results {
			ups.Go(func() { results[i] = r.Ctl("up", "--json") })
		}
		ups.Wait()
		shim := r.Status().ShimPid
		for _, result := range results {
			var status tool.Status
			if result.OK().JSON(&status); status.ShimPid != shim {
				t.Errorf("shims %d and %d", status.ShimPid, shim)
			}
		}
		if processes := r.Processes(); len(processes) != 2 {
			t.Errorf("want a shim and a supervisor, got %q", r.Leftovers())
		}
	})
}

func TestKilledShimLeavesNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside("setsid sleep 300 & sleep 300 &").OK()
		dead := r.Status()
		if n := len(r.Processes()); n != 4 || r.IsRoot() && len(rig.Cgroups(dead.ContainerID)) == 0 {
			t.Fatalf("before the kill: %q", r.Leftovers())
		}
		rig.Must(t, syscall.Kill(dead.ShimPid, syscall.SIGKILL))
		rig.Eventually(t, "every process has ended", func() bool { return len(r.Processes()) == 0 })

		// Any session's start reaps, and spares the live ones.
		other := r.Mkdir(r.Home + "/other")
		r.SetPolicy(map[string]any{"workspaceRoots": []string{r.Workspace, other}})
		r.Ctl("up", "--workspace", other).OK()
		for _, left := range r.Leftovers() {
			if strings.Contains(left, r.Target().Key()) {
				t.Errorf("stale: %s", left)
			}
		}
		r.Ctl("up").OK()
		r.Ctl("exec", "--workspace", other, "--", "pwd").Prints(other)
	})
}

func TestRunEndsWithItsLastClient(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("run", "--", "sh", "-c", "sleep 300 &").OK()
		r.AwaitNothingLeft()
		run := r.Command("realmctl", "run", "--", "sh", "-c", "echo ready; sleep 300")
		expectLine(t, r.Start(run), "ready")
		r.Inside("true").OK()
		rig.Must(t, run.Process.Kill())
		r.AwaitNothingLeft()
	})
}

func TestIdleSessionEndsOnlyWithNothingRunning(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"idleTimeoutMs": 100})
		r.Inside("(sleep 1; touch outlived) &").OK()
		r.AwaitNothingLeft()
		if !r.Exists("outlived") {
			t.Error("the session ended under a background process")
		}
	})
}

func TestTeardownKillsWhatIgnoresIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside(`trap "" TERM HUP; sleep 300 &`).OK()
		first := r.Status()
		down := r.Command("realmctl", "down")
		rig.Must(t, down.Start())
		rig.Eventually(t, "the teardown has begun", func() bool { return !strings.Contains(r.Ctl("status").Stdout, "active") })
		r.Ctl("up").OK()
		rig.Must(t, down.Wait())
		if now := r.Status(); now.State != tool.Active || now.SessionID == first.SessionID || len(rig.Cgroups(first.ContainerID)) > 0 {
			t.Errorf("after up: %+v", now)
		}
		r.Inside("! grep -qs sleep /proc/*/comm").OK()
	})
}

func TestFailedStartAndRetry(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		missing := r.Base + "/missing"
		r.SetPolicy(map[string]any{"mounts": []any{map[string]any{"source": missing}}})
		r.Ctl("up").Exits(1).Refused(spec.SandboxStartFailed).Says(missing)
		if s := r.Status(); s.State != tool.Error || !strings.Contains(s.Reason, missing) || s.Limits.Pids.Enforced {
			t.Fatalf("status: %+v", s)
		}
		r.Inside("touch ran").Exits(125).Refused(spec.RealmNotActive)
		r.Ctl("retry").Refused(spec.SandboxStartFailed)
		r.Mkdir(missing)
		r.Ctl("retry").OK()
		r.Inside("test ! -e ran").OK()
	})
}

func TestStartupBudget(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"startupBudgetMs": 1})
		r.Ctl("up").Refused(spec.StartupBudgetExceeded)
		r.SetPolicy(nil)
		r.Ctl("retry").OK()
		r.Inside("true").OK()
	})
}

func TestLostSupervisorIsReportedAndNothingIsRerun(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		supervisor := rig.Descendants(r.Status().ShimPid)[0]
		var stderr strings.Builder
		command := r.Command("realmctl", "exec", "--", "sh", "-c", "echo once >> runs; echo ready; sleep 300")
		command.Stderr = &stderr
		expectLine(t, r.Start(command), "ready")
		rig.Must(t, syscall.Kill(supervisor, syscall.SIGKILL))
		if _ = command.Wait(); command.ProcessState.ExitCode() != 125 || !strings.Contains(stderr.String(), string(spec.SandboxLost)) {
			t.Errorf("%v: %s", command.ProcessState, &stderr)
		}
		if s := r.Status(); s.State != tool.Error {
			t.Errorf("status: %+v", s)
		}
		r.Ctl("retry").OK()
		r.Inside("cat runs").Prints("once")
	})
}

func TestEventsFollowTransitionsAndDenials(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		decoder := json.NewDecoder(r.Start(r.Command("realmctl", "events", "--replay", "--json")))
		next := func(want string) {
			t.Helper()
			var e tool.Event
			rig.Must(t, decoder.Decode(&e))
			if got := string(e.From) + ">" + string(e.To) + string(e.Code); got != want || e.SessionID == "" || e.At.Location().String() != "UTC" {
				t.Fatalf("want %s, got %+v", want, e)
			}
		}
		next("unbound>connecting")
		next("connecting>active")
		r.Ctl("exec", "--timeout", "100000h", "--", "true").Refused(spec.SchemaInvalid)
		next(">SCHEMA_INVALID")
		r.Ctl("down").OK()
		next("active>stopping")
		next("stopping>unbound")
	})
}
