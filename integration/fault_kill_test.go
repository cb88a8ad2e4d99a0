package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
)

// lockHolder returns the pid of the workspace's shim, even one that is not yet
// listening, or 0.
func lockHolder(r *rig.Rig) int {
	text, _ := os.ReadFile(r.State + "/run/" + r.Target().Key() + ".lock")
	pid, _ := strconv.Atoi(string(text))
	// A dead shim's number may have gone to a stranger.
	if cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); !strings.Contains(string(cmdline), r.Base) {
		return 0
	}
	return pid
}

// killVictim reports whether there was such a process to kill.
func killVictim(r *rig.Rig, victim string, client *exec.Cmd) bool {
	if victim == "client" {
		return rig.Alive(client.Process.Pid) && client.Process.Kill() == nil
	}
	pid := lockHolder(r)
	if victim == "supervisor" {
		pid = rig.FirstChild(pid)
	}
	return pid != 0 && rig.Alive(pid) && syscall.Kill(pid, syscall.SIGKILL) == nil
}

// TestKillAtEveryMoment spreads the kills evenly over each operation's length.
func TestKillAtEveryMoment(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) { killThroughout(t, r, byTime) })
}

// TestKillAfterEveryStep reaches the steps that are too short for a timed kill.
func TestKillAfterEveryStep(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		// To idmap a workspace of root's, libcontainer traces a child, which
		// cannot have strace for a tracer too.
		if r.IsRoot() {
			rig.Must(t, os.Chown(r.Workspace, rig.OrdinaryID, rig.OrdinaryID))
		}
		killThroughout(t, r, byStep)
	})
}

// killThroughout kills each kind of process at each point of each operation.
func killThroughout(t *testing.T, r *rig.Rig, divide sweep) {
	before, after := strings.Repeat("old\n", 1<<18), strings.Repeat("new\n", 1<<18)
	const running = `realmctl exec -- sh -c 'sleep 300 &'`
	r.Ctl("run", "--", "true").OK()
	trials, kills := 0, 0
	for _, op := range []operation{
		{name: "start", setUp: "true", args: []string{"up"}},
		{name: "exec", setUp: running, args: []string{"exec", "--", "sh", "-c", "setsid sleep 300 & sleep 0.01"}},
		{name: "write", setUp: running, args: []string{"write", "file"}, stdin: after},
		{name: "teardown", setUp: running, args: []string{"down"}},
	} {
		r.Write("file", before)
		points, reach := divide(r, op)
		r.Ctl("down").OK()
		for _, victim := range []string{"shim", "supervisor", "client"} {
			for point := range points {
				trial := fmt.Sprintf("%s killed at %d/%d of %s", victim, point, points, op.name)
				r.Write("file", before)
				admitted := writeAdmissions(r)
				client := reach(point)
				killed := killVictim(r, victim, client)
				trials++
				if _ = client.Wait(); killed {
					kills++
				}
				if killed && victim == "shim" && op.name != "start" {
					// A client that lost its shim before asking may have started another.
					rig.Eventually(t, "no sandbox outlives its shim: "+trial, func() bool { return len(r.Processes()) == 0 || rig.Alive(lockHolder(r)) })
				}
				checkRecovery(t, r, trial)
				if content := r.Read("file"); content != before && (content != after || writeAdmissions(r) == admitted) {
					t.Fatalf("%s: the file is torn, or changed with no admission line", trial)
				}
			}
		}
	}
	t.Logf("%d trials, of which %d found their victim alive; %d calls of unknown outcome", trials, kills, checkGapsShown(t, r))
}

// checkGapsShown returns how many calls have no result, and requires that `audit` shows each.
func checkGapsShown(t *testing.T, r *rig.Rig) (open int) {
	t.Helper()
	r.Ctl("audit", "verify").OK()
	for _, line := range auditLines(r) {
		if line.CallID != "" {
			open += map[string]int{tool.PhaseAdmission: 1, tool.PhaseResult: -1}[line.Phase]
		}
	}
	if shown := strings.Count(r.Ctl("audit").OK().Stdout, "outcome unknown"); shown != open {
		t.Errorf("%d calls have no result, and %d are shown so", open, shown)
	}
	return open
}

func writeAdmissions(r *rig.Rig) int {
	return strings.Count(r.Read(auditFile(r)), `"tool":"write"`)
}

// checkRecovery requires that the next session works and leaves nothing, of its own or the last one's.
func checkRecovery(t *testing.T, r *rig.Rig, trial string) {
	t.Helper()
	rig.Eventually(t, "a command runs again: "+trial, func() bool {
		return r.Inside("true").Code == 0 || r.Ctl("retry").Code == 0 && r.Inside("true").Code == 0
	})
	r.Ctl("down").OK()
	r.AwaitNothingLeft()
	if names := r.Host("ls -A").Text(); names != "file" || strings.Contains(r.Read("/proc/self/mountinfo"), r.Base) {
		t.Fatalf("%s: left a mount, or one of %q", trial, names)
	}
}
