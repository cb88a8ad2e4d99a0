package limits

import (
	"fmt"
	"os"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"

	"realm/spec"
)

// NoDelegation explains a limit that an engine's container lacks.
const NoDelegation = "a rootless engine gets a cgroup only on cgroup v2, from systemd, with the controller delegated"

// Rootless reports whether this process lacks the host's root. A rootless
// engine runs its runtime as uid 0 of a user namespace.
func Rootless() bool { return os.Geteuid() != 0 || userns.RunningInUserNS() }

// ForEngine returns those of the limits that an engine's container can get
// from a cgroup.
func ForEngine(want spec.Limits, systemd bool) spec.Limits {
	switch v2 := cgroups.IsCgroup2UnifiedMode(); {
	case !Rootless() && v2:
		return withControllers(Plan{}, want, "/").Limits
	case !Rootless():
		return want
	case !v2 || !systemd:
		return spec.Limits{}
	}
	uid := outerUID()
	return withControllers(Plan{}, want, fmt.Sprintf("/user.slice/user-%d.slice/user@%d.service", uid, uid)).Limits
}

// FitQuota lowers a cgroup's CPU quota to that of the cgroups above it, such as
// a pod's. Version 1 refuses a higher one; version 2 applies the lowest itself.
func FitQuota(c *cgroups.Cgroup) error {
	if cgroups.IsCgroup2UnifiedMode() || c.CpuQuota <= 0 || c.CpuPeriod == 0 {
		return nil
	}
	m, err := manager.New(c)
	if err != nil {
		return err
	}
	c.CpuQuota = int64(min(float64(c.CpuQuota), cpuCeiling(m.Path("cpu"))*float64(c.CpuPeriod)))
	return nil
}

// outerUID is who owns the user's systemd: the id that an engine's user
// namespace shows as 0, which it maps first.
func outerUID() int {
	var inner, outer int
	idMap, _ := os.ReadFile("/proc/self/uid_map")
	_, _ = fmt.Sscan(string(idMap), &inner, &outer)
	return outer + os.Geteuid() - inner
}
