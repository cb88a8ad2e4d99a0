package limits

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"

	"realm/sandbox/internal/gate"
	"realm/sandbox/internal/supervisor"
	"realm/spec"
)

// supervisorPids is kept back from the process limit for the supervisor, so
// that it can start a command while a fork storm holds all the rest.
const supervisorPids = 16

// Limiter knows what really bounds a container.
type Limiter struct {
	want   spec.Limits
	Report spec.LimitReport
	paths  map[string]string

	mu       sync.Mutex
	oomKills uint64
}

// Measure reads back from the kernel what the cgroup of pid enforces.
func Measure(pid int, paths map[string]string, want spec.Limits, why string) *Limiter {
	l := &Limiter{want: want, paths: paths}
	within := func(controller string, actual, limit float64) spec.LimitStatus {
		members, _ := cgroups.GetPids(l.dir(controller))
		if actual > 0 && actual <= limit && slices.Contains(members, pid) {
			// An engine's flags may be lower. The kernel also rounds down, to a page or a microsecond.
			if actual < 0.99*limit {
				limit = actual
			}
			return spec.LimitStatus{Value: limit, Enforced: true, By: "cgroup"}
		}
		return spec.LimitStatus{Value: limit, Detail: why}
	}
	memory, quota, period := l.number("memory", "memory.max", 0), l.number("cpu", "cpu.max", 0), l.number("cpu", "cpu.max", 1)
	if !cgroups.IsCgroup2UnifiedMode() {
		memory, quota, period = l.number("memory", "memory.limit_in_bytes", 0), l.number("cpu", "cpu.cfs_quota_us", 0), l.number("cpu", "cpu.cfs_period_us", 0)
	}
	l.Report = spec.LimitReport{
		Pids:        within("pids", l.number("pids", "pids.max", 0), float64(want.Pids)),
		MemoryBytes: within("memory", memory, float64(want.MemoryBytes)),
		CPUs:        within("cpu", quota/period, want.CPUs),
	}
	if !l.Report.Pids.Enforced {
		// The kernel counts processes per user namespace, so this is a true total.
		l.Report.Pids = spec.LimitStatus{Value: float64(want.Pids), Enforced: true, By: "rlimit"}
	}
	if !l.Report.MemoryBytes.Enforced {
		around := readOuter(cgroupRoot, cgroups.IsCgroup2UnifiedMode())
		l.Report.MemoryBytes.Detail += around.memoryDetail()
		if !l.Report.CPUs.Enforced {
			l.Report.CPUs.Detail += around.cpuDetail()
		}
	}
	return l
}

func (l *Limiter) dir(controller string) string {
	if cgroups.IsCgroup2UnifiedMode() {
		return l.paths[""]
	}
	return l.paths[controller]
}

// number returns a field of a cgroup file, or 0 where it is absent or "max".
func (l *Limiter) number(controller, file string, field int) float64 {
	text, _ := cgroups.ReadFile(l.dir(controller), file)
	if fields := strings.Fields(text); field < len(fields) {
		n, _ := strconv.ParseFloat(fields[field], 64)
		return n
	}
	return 0
}

// Required fails if the policy insists on a limit that is not enforced.
func (l *Limiter) Required() error {
	if !l.want.Required {
		return nil
	}
	for name, status := range l.Report.All() {
		if !status.Enforced {
			return spec.Errorf(spec.SandboxStartFailed, "limits.required is set, but limits.%s cannot be enforced: %s", name, status.Detail).
				WithHint("see `realmctl doctor`, or unset limits.required; then run `realmctl retry`")
		}
	}
	return nil
}

// DataLimit is zero where a cgroup caps memory.
func (l *Limiter) DataLimit() gate.DataLimit {
	if l.Report.MemoryBytes.Enforced {
		return gate.DataLimit{}
	}
	return gate.DataLimitFor(uint64(l.want.MemoryBytes), uint64(l.want.Pids))
}

// Restrict gives a command its rlimits. The gate raises the soft RLIMIT_DATA as threads
// start. Without the gate nothing would, so the soft limit starts at the hard one.
func (l *Limiter) Restrict(c *supervisor.Command, gated bool) {
	data := l.DataLimit()
	if c.MaxProcs, c.MaxData, c.SoftData = uint64(l.want.Pids-supervisorPids), data.Hard, data.Hard; gated {
		c.SoftData = data.Soft
	}
}

// Notices names the limits that may explain a failed command. The shim does
// not see errno, so it goes by the cgroup's counters.
func (l *Limiter) Notices() []spec.Notice {
	var found []spec.Notice
	if l.NewOOMKill() {
		hint := "raise limits.memoryBytes in the policy, then run `realmctl down`"
		if l.Report.MemoryBytes.Value < float64(l.want.MemoryBytes) {
			hint = "start the container with a higher --memory"
		}
		found = append(found, spec.Notice{
			Kind:    "memory",
			Message: fmt.Sprintf("a process was killed because the session reached its memory limit of %d MiB", int64(l.Report.MemoryBytes.Value)>>20),
			Hint:    hint,
		})
	}
	if l.number("pids", "pids.current", 0) >= l.Report.Pids.Value-supervisorPids-1 {
		found = append(found, l.PidsNotice())
	}
	return found
}

// PidsNotice says that the session is at its limit of processes.
func (l *Limiter) PidsNotice() spec.Notice {
	hint := "end some of them, or raise limits.pids in the policy and run `realmctl down`"
	if l.Report.Pids.Value < float64(l.want.Pids) {
		hint = "end some of them, or start the container with a higher --pids-limit"
	}
	return spec.Notice{Kind: "pids", Message: fmt.Sprintf("the session is at its limit of %.0f processes and threads", l.Report.Pids.Value), Hint: hint}
}

// NewOOMKill reports each kill once.
func (l *Limiter) NewOOMKill() bool {
	if !l.Report.MemoryBytes.Enforced {
		return false
	}
	file := "memory.oom_control"
	if cgroups.IsCgroup2UnifiedMode() {
		file = "memory.events"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	kills, _ := fscommon.GetValueByKey(l.dir("memory"), file, "oom_kill")
	fresh := kills > l.oomKills
	l.oomKills = max(kills, l.oomKills)
	return fresh
}
