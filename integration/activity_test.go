package integration

import (
	"fmt"
	"os"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func TestStatusAndDownNameTheCommands(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside("sleep 601 >/dev/null 2>&1 &").OK()
		r.Start(r.Command("realmctl", "exec", "--", "python3", "-c", "import time; time.sleep(602)", "--token=sesame"))
		r.Ctl("forward", "5173:0").OK()
		var now tool.Activity
		rig.Eventually(t, "both commands run", func() bool {
			r.Ctl("status", "--json").OK().JSON(&now)
			return len(now.Commands) == 2 && r.Exists(fmt.Sprint("/proc/", now.Commands[0].Pid))
		})
		r.Ctl("status").Says("sleep 601 (pid", "time.sleep(602)", fmt.Sprint("port 5173 at 127.0.0.1:", now.Forwards[0].HostPort)).Omits("sesame")
		r.Ctl("down").OK().Says("ended sleep 601", "ended python3").Omits("sesame")
		r.Ctl("down").OK().Omits("ended")
	})
}

func TestInitWritesLimitsOnlyInANewPolicy(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Ordinary())
	r.Ctl("init").OK().Omits("limits")
	if limits := r.Status().Limits; limits.Pids.Value != 512 || limits.MemoryBytes.Value != 1<<30 {
		t.Errorf("a policy without limits has %+v", limits)
	}
	rig.Must(t, os.Remove(r.Policy))
	var made struct{ Limits spec.Limits }
	r.Ctl("init", "--json").OK().JSON(&made)
	r.Ctl("up").OK()
	var kib int64
	_, _ = fmt.Sscanf(r.Read("/proc/meminfo"), "MemTotal: %d", &kib)
	if limits := r.Status().Limits; limits.Pids.Value < 4096 || int64(limits.MemoryBytes.Value) != made.Limits.MemoryBytes || made.Limits.MemoryBytes < kib<<10/2 {
		t.Errorf("init wrote %+v for %d KiB, and the session has %+v", made.Limits, kib, limits)
	}
}

func TestAgentsLoginsAreCredentialsWhereverMounted(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		logins := []string{".claude/.credentials.json", ".claude.json", ".codex/auth.json", "work-codex/auth.json", ".gemini/oauth_creds.json", ".local/share/opencode/auth.json"}
		for _, login := range logins {
			r.Write(r.Home+"/"+login, `{"OPENAI_API_KEY": "sesame"}`)
			r.Write("copy/"+login, `{"OPENAI_API_KEY": "sesame"}`)
		}
		r.Write("auth.json", "{}")
		var mounts []spec.Mount
		for _, source := range []string{".claude", ".claude.json", ".codex", "work-codex", ".gemini", ".local/share"} {
			mounts = append(mounts, spec.Mount{Source: r.Home + "/" + source})
		}
		r.SetPolicy(map[string]any{"mounts": append(mounts, spec.Mount{Source: r.Write(r.Home+"/other/.gemini/oauth_creds.json", "sesame"), Target: "/mnt/login"})})
		for _, login := range logins {
			r.Denied(`cat "$1"`, r.Home+"/"+login)
			r.Denied(`cat "$1"`, "copy/"+login)
		}
		r.Inside("cat /mnt/login").Fails()
		r.Inside("cat auth.json").Prints("{}")
	})
}
