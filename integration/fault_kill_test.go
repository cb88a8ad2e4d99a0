package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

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

// TestKillAtEveryMoment sweeps the moment of a SIGKILL evenly across the
// measured length of each operation.
func TestKillAtEveryMoment(t *testing.T) {
	moments := rig.Count(2, 40)
	versions := []string{strings.Repeat("old\n", 1<<18), strings.Repeat("new\n", 1<<18)}
	operations := map[string][]string{
		"start":    {"up"},
		"exec":     {"exec", "--", "sh", "-c", "setsid sleep 300 & sleep 0.01"},
		"write":    {"write", "file"},
		"teardown": {"down"},
	}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("run", "--", "true").OK()
		kills := 0
		for name, args := range operations {
			begin := func() *exec.Cmd {
				r.Write("file", versions[0])
				if name != "start" {
					r.Inside("sleep 300 &").OK()
				}
				client := r.Command("realmctl", args...)
				client.Stdin = strings.NewReader(versions[1])
				rig.Must(t, client.Start())
				return client
			}
			client := begin()
			began := time.Now()
			rig.Must(t, client.Wait())
			length := time.Since(began)
			r.Ctl("down").OK()

			for _, victim := range []string{"shim", "supervisor", "client"} {
				for moment := range moments {
					trial := fmt.Sprintf("%s killed at %d/%d of %s", victim, moment, moments, name)
					admitted := writeAdmissions(r)
					client := begin()
					time.Sleep(length * time.Duration(2*moment+1) / time.Duration(2*moments))
					killed := killVictim(r, victim, client)
					if _ = client.Wait(); killed {
						kills++
					}
					if killed && victim == "shim" && name != "start" {
						// A client that lost its shim before asking may have started another.
						rig.Eventually(t, "no sandbox outlives its shim: "+trial, func() bool { return len(r.Processes()) == 0 || rig.Alive(lockHolder(r)) })
					}
					checkRecovery(t, r, trial)
					if content := r.Read("file"); content != versions[0] && (content != versions[1] || writeAdmissions(r) == admitted) {
						t.Fatalf("%s: the file is torn, or changed with no admission line", trial)
					}
				}
			}
		}
		r.Ctl("audit", "verify").OK()
		open := 0
		for _, line := range auditLines(r) {
			if line.CallID != "" {
				open += map[string]int{tool.PhaseAdmission: 1, tool.PhaseResult: -1}[line.Phase]
			}
		}
		if shown := strings.Count(r.Ctl("audit").OK().Stdout, "outcome unknown"); shown != open {
			t.Errorf("%d calls have no result, and %d are shown so", open, shown)
		}
		t.Logf("%d trials, of which %d found their victim alive; %d calls of unknown outcome", 12*moments, kills, open)
	})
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
