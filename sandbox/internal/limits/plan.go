// Package limits bounds a container's processes, memory and CPU: it plans the
// cgroup, reads back what the kernel enforces, and removes the cgroup afterwards.
package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/systemd"

	"realm/spec"
)

// Plan says where a container's cgroup goes. The zero plan makes none.
type Plan struct {
	Path    string
	Systemd bool
	// Limits holds those of the policy's that this cgroup can take.
	Limits spec.Limits
	// Why explains each limit that it cannot.
	Why string
}

// NewPlan decides before the launch, from what the host allows. A launch that
// then fails is never tried again with less.
func NewPlan(id string, want spec.Limits) Plan {
	root, v2 := os.Geteuid() == 0, cgroups.IsCgroup2UnifiedMode()
	switch {
	case root && v2 && systemd.IsRunningSystemd():
		// A cgroup with processes cannot hand controllers down, so the
		// container cannot nest below the caller's.
		plan := withControllers(Plan{Path: "system.slice:realm:" + id, Systemd: true}, want, "/")
		return probeSystemd(plan, "/", "unix:path=/run/systemd/private;unix:path=/run/dbus/system_bus_socket")
	case root && v2:
		return probeFiles(withControllers(Plan{Path: "realm-" + id}, want, "/"))
	case root:
		// A relative path nests below the caller's cgroup, whose limits then hold too.
		return probeFiles(Plan{Path: "realm-" + id, Limits: want, Why: "the host has no such cgroup controller"})
	case !v2:
		return Plan{Why: "an ordinary user gets no cgroup on a cgroup v1 host"}
	case !systemd.IsRunningSystemd():
		return Plan{Why: "an ordinary user gets a cgroup only from systemd, which is not running"}
	}
	uid := os.Geteuid()
	// MCP hosts start their servers without the variables that name the user's bus.
	if os.Getenv("XDG_RUNTIME_DIR") == "" {
		_ = os.Setenv("XDG_RUNTIME_DIR", fmt.Sprintf("/run/user/%d", uid))
	}
	bus, err := systemd.DetectUserDbusSessionBusAddress()
	if err != nil {
		return Plan{Why: "this user has no systemd session bus"}
	}
	parent := fmt.Sprintf("/user.slice/user-%d.slice/user@%d.service", uid, uid)
	return probeSystemd(withControllers(Plan{Path: "user.slice:realm:" + id, Systemd: true}, want, parent), parent, bus)
}

// withControllers keeps the limits whose controller the parent cgroup has.
func withControllers(plan Plan, want spec.Limits, parent string) Plan {
	list, _ := os.ReadFile(filepath.Join(cgroupRoot, parent, "cgroup.controllers"))
	have := strings.Fields(string(list))
	if slices.Contains(have, "pids") {
		plan.Limits.Pids = want.Pids
	}
	if slices.Contains(have, "memory") {
		plan.Limits.MemoryBytes = want.MemoryBytes
	}
	if slices.Contains(have, "cpu") {
		plan.Limits.CPUs = want.CPUs
	}
	plan.Why = "its cgroup controller is not delegated to this user"
	return plan
}
