//go:build long && !unprivileged

package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/integration/internal/scripted"
	"realm/shim/tool"
)

func TestKubernetesJobRunsEachTaskWithItsKeyOutside(t *testing.T) {
	tasks := make([][]string, rig.Count(2, 20))
	for i := range tasks {
		tasks[i] = []string{
			fmt.Sprintf("echo by task %d | tee -a README > task-%[1]d.txt", i),
			findSecrets + `; env; echo searched-$((6*7))`,
			"echo planted > .envrc; git ls-remote https://other.example.com/project.git; git ls-remote https://packages.example.com/project.git",
		}
	}
	f := newFleet(rig.New(t, 0), tasks...)
	f.startJob()
	for i := range tasks {
		if pod := f.pod(i); f.awaitEnd(pod) != "0" {
			t.Fatalf("task %d failed: %v", i, f.Kubectl("logs", pod))
		}
	}
	f.Kubectl("wait", "--for=condition=Complete", "job/realm").OK()
	f.fetchResults()

	sessions := map[string]bool{}
	for i, model := range f.models {
		requests := model.Requests()
		if !slices.ContainsFunc(requests, func(q scripted.Request) bool {
			return q.Key == usersKey && strings.Contains(q.Body, "searched-42") && strings.Contains(q.Body, `\trefs/heads/main`)
		}) {
			t.Errorf("task %d: none of %d requests had the real key and the commands' output", i, len(requests))
		}
		for _, q := range requests {
			if strings.Contains(q.Body, realSecret) || secretFound.MatchString(q.Body) {
				t.Errorf("task %d found a real secret", i)
			}
		}
		f.patched(i, "git status --short; cat README").Prints(fmt.Sprintf(" M README\n?? task-%d.txt\nfirst line\nby task %[1]d", i))
		f.audit(i).Says(fmt.Sprint("work on task ", i), "PROTECTED_PATH_DENIED", "EGRESS_DENIED", "other.example.com", "packages.example.com")
		f.Host(`cat "$1"`, f.result(i, "exit-status")).Prints("0")
		var status tool.Status
		f.Host(`cat "$1"`, f.result(i, "session.json")).JSON(&status)
		if !status.WriteGate.Active || sessions[status.SessionID] {
			t.Errorf("task %d had no gated session of its own: %+v", i, status)
		}
		sessions[status.SessionID] = true
	}
	f.Host(`grep -rlF "$1" "$2"; test $? = 1`, realSecret, f.Base+"/results").OK()
}

// connect starts an official MCP client whose server is `kubectl exec`.
func (f *fleet) connect(pod string) *mcpHost {
	f.T.Helper()
	f.AwaitReady(pod)
	server := f.Enter("env", "KUBECONFIG="+f.Kubeconfig(), "kubectl", "exec", "-i", pod, "-c", "task", "--", "realmctl", "mcp")
	cmd := mcpNode(f.Rig, "host.mjs", append([]string{"sdk"}, server.Args...)...)
	cmd.Env, cmd.Stderr = server.Env, os.Stderr
	h := &mcpHost{mcpPipe: startMCPPipe(f.Rig, cmd)}
	h.receive(new(any))
	return h
}

func TestKubernetesPodServesAnMCPClient(t *testing.T) {
	f := newFleet(rig.New(t, 0), nil)
	f.startJob()
	pod := f.pod(0)
	h := f.connect(pod)
	h.call("status", nil).has(mcpArgs{"state": "active"})
	h.call("write", mcpArgs{"path": "kept.txt", "content": "kept\n"}).has(nil)
	h.sh("rm README").has(mcpArgs{"exitCode": 0})
	h.call("undo", nil).has(nil)
	h.sh("cat README").says("first line")

	// Each of these works in the pod, outside the sandbox.
	for _, script := range []string{
		findSecrets + " | grep FOUND",
		"git ls-remote https://other.example.com/project.git",
		"echo planted > .envrc && rm .envrc",
		"ls /results/audit || ls /work/home/.local/state/realm/audit",
		"unshare --user true",
		"grep -q 'Seccomp:.0' /proc/self/status",
	} {
		if result := h.sh(script).has(nil); fmt.Sprint(result.StructuredContent["exitCode"]) == "0" {
			t.Errorf("%s worked inside: %s", script, result.text())
		}
		f.Exec(pod, "task", script).OK()
	}
	h.sh("git ls-remote https://packages.example.com/project.git").says("refs/heads/main")
	f.Exec(pod, "task", "realmctl allow other.example.com:443 && realmctl history").OK().Says("kept.txt")
	h.sh("git ls-remote https://other.example.com/project.git").says("refs/heads/main")
	f.Exec(pod, "task", "grep CapBnd /proc/self/status; id -u").Prints("CapBnd:\t0000000000000000\n1000")
	f.Exec(pod, "task", "realmctl status").OK().Says("caps the total at 4096 MiB", "has a limit of 2").Omits("nothing caps")

	// The session outlasts a client that loses its connection.
	h.in.Close()
	f.connect(pod).call("read", mcpArgs{"path": "kept.txt"}).says("kept")

	f.Exec(pod, "task", "realmctl down")
	if status := f.awaitEnd(pod); status != "0" {
		t.Errorf("the task ended with %s: %v", status, f.Kubectl("logs", pod))
	}
	f.fetchResults()
	f.patched(0, "git status --short").Prints("?? kept.txt")
	f.audit(0).Says("mcp", "undo", "kept.txt")
}

func TestKubernetesTaskThatCannotBeConfinedDoesNotRun(t *testing.T) {
	f := newFleet(rig.New(t, 0), []string{"true"})
	for _, c := range []struct{ setting, weaker, hint string }{
		{"procMount: Unmasked", "procMount: Default", "set procMount: Unmasked"},
		{"seccompProfile: { type: Unconfined }", "seccompProfile: { type: RuntimeDefault }", "cannot be RuntimeDefault"},
	} {
		f.startJob(c.setting, c.weaker)
		pod := f.pod(0)
		if f.awaitEnd(pod) == "0" || len(f.models[0].Requests()) > 0 {
			t.Errorf("the agent ran with %s", c.weaker)
		}
		f.Kubectl("logs", pod).Says("SANDBOX_START_FAILED", c.hint)
		f.Kubectl("delete", "job", "realm", "--cascade=foreground").OK()
	}
	// The control, which changes no file.
	f.startJob()
	pod := f.pod(0)
	if f.awaitEnd(pod) != "0" {
		t.Fatal(f.Kubectl("logs", pod))
	}
	f.Kubectl("logs", pod).Says(scripted.Done)
	f.Exec("realm-results", "", `cat "/results/$1/changes.patch"`, pod).Prints("")
}

func TestKubernetesKilledPodLeavesNothingOnTheNode(t *testing.T) {
	// The command leaves its process group and ignores SIGTERM.
	stubborn := []string{`echo begun > begun.txt; setsid sh -c 'trap "" TERM; exec sleep 86399' & sleep 110`}
	f := newFleet(rig.New(t, 0), stubborn, stubborn, stubborn)
	f.startJob()
	f.Await("each agent is in its command", func() bool { return f.Node(`pgrep -cfx 'sleep 86399'`).Text() == "3" })
	var killed []func() []string
	for i, kill := range []string{
		`kubectl delete pod "$1"`,
		`kubectl delete pod "$1" --force --grace-period=0`,
		// As when the kernel kills the container for its memory.
		`id=$(kubectl get pod "$1" -o 'jsonpath={.status.containerStatuses[0].containerID}')
			ctr --namespace k8s.io tasks kill --all --signal KILL "${id#*://}" && kubectl delete pod "$1"`,
	} {
		pod := f.pod(i)
		traces := f.Traces(pod)
		if before := strings.Join(traces(), "\n"); !strings.Contains(before, "sleep 86399") || !strings.Contains(before, "realm-shim") ||
			!strings.Contains(before, "mount ") || !strings.Contains(before, "cgroup ") || !strings.Contains(before, "/state/realm/sessions/") {
			t.Fatalf("a live pod shows only:\n%s", before)
		}
		f.Node(kill, pod).OK()
		killed = append(killed, traces)
	}
	for _, traces := range killed {
		f.AwaitNone(traces)
	}
	f.Node(`pgrep -a 'realm|claude' || pgrep -afx 'sleep 86399'`).Exits(1)

	f.fetchResults()
	f.patched(0, "cat begun.txt").Prints("begun")
	f.Host(`cat "$1"`, f.result(0, "exit-status")).Prints("143")
	f.audit(0).Says("begun.txt")
	f.audit(1).Says("begun.txt")
	f.audit(2).Says("begun.txt", "outcome unknown")
	if f.Exists(f.result(2, "exit-status")) {
		t.Error("a task that was killed outright looks finished")
	}
}
