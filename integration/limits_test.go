package integration

import (
	"strconv"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// storm forks up to 300 sleepers, and prints how many it got.
const storm = `
import os, time
made = 0
try:
    while made < 300:
        if os.fork() == 0:
            os.close(1); os.close(2); time.sleep(%s); os._exit(0)
        made += 1
except BlockingIOError:
    pass
print(made)`

func TestForkStormIsBounded(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"limits": map[string]any{"pids": 100}})
		made, _ := strconv.Atoi(r.Inside(`python3 -c "$(printf "$1" 300)"`, storm).OK().Text())
		if made < 50 || made >= 100 || !r.Status().Limits.Pids.Enforced {
			t.Errorf("the storm made %d processes under %+v", made, r.Status().Limits.Pids)
		}
		r.Inside("kill -KILL -1").OK()
		rig.Eventually(t, "the storm has ended", func() bool { return len(r.Processes()) == 2 })
		r.Inside("echo next | cat").Prints("next")
		r.Host(`python3 -c "$(printf "$1" 0.2)"`, storm).Prints("300")
	})
}

func TestMemoryLimit(t *testing.T) {
	const allocate = `python3 -c "x = b'x' * (400 << 20)"`
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"limits": map[string]any{"memoryBytes": 128 << 20}})
		result := r.Inside(allocate).Fails()
		if limit := r.Status().Limits.MemoryBytes; limit.Enforced {
			result.Exits(137).Says("limits.memoryBytes")
		} else if result.Says("MemoryError"); limit.Detail == "" || r.IsRoot() {
			t.Errorf("not enforced: %+v", limit)
		}
		r.Inside("head -c 200M /dev/zero > /tmp/big").Fails().Says("No space left")
		r.Inside("echo next").Prints("next")
		r.Host(allocate).OK()
	})
}

func TestRequiredLimitsRefuseWhatCannotBeEnforced(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		limits := r.Status().Limits
		inCgroup := len(rig.Cgroups(r.Status().ContainerID)) > 0
		if limits.MemoryBytes.Enforced && !inCgroup {
			t.Fatalf("no cgroup enforces %+v", limits)
		}
		r.Ctl("down").OK()
		r.SetPolicy(map[string]any{"limits": map[string]any{"required": true}})
		if up := r.Ctl("up"); limits.MemoryBytes.Enforced && limits.CPUs.Enforced {
			up.OK()
		} else {
			up.Refused(spec.SandboxStartFailed).Says("limits.required")
		}
	})
}

func TestNoSignalEndsPID1(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside(`for s in $(seq 1 64); do kill -$s 1; /bin/kill -q 1 -s $s 1; done 2>/dev/null; echo sent`).Prints("sent")
		// Nor do commands inherit its deafness.
		r.Inside("grep -E '^Sig(Ign|Blk)' /proc/self/status | cut -f2 | tr -s 0 | xargs").Prints("0 0")
		if s := r.Status(); s.State != tool.Active {
			t.Errorf("status: %+v", s)
		}
	})
}
