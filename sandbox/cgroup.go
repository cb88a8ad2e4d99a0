package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/cgroups/systemd"

	"realm/spec"
)

// cgroupPlan says where a container's cgroup goes. The zero plan makes none.
type cgroupPlan struct {
	path    string
	systemd bool
	// limits holds those of the policy's that this cgroup can take.
	limits spec.Limits
	// why explains each limit that it cannot.
	why string
}

// planCgroup decides before the launch, from what the host allows. A launch that
// then fails is never tried again with less.
func planCgroup(id string, want spec.Limits) cgroupPlan {
	root, v2 := os.Geteuid() == 0, cgroups.IsCgroup2UnifiedMode()
	switch {
	case root && v2 && systemd.IsRunningSystemd():
		// A cgroup with processes cannot hand controllers down, so the
		// container cannot nest below the caller's.
		plan := withControllers(cgroupPlan{path: "system.slice:realm:" + id, systemd: true}, want, "/")
		return probeSystemd(plan, "/", "unix:path=/run/systemd/private;unix:path=/run/dbus/system_bus_socket")
	case root && v2:
		return probeFiles(withControllers(cgroupPlan{path: "realm-" + id}, want, "/"))
	case root:
		// A relative path nests below the caller's cgroup, whose limits then hold too.
		return probeFiles(cgroupPlan{path: "realm-" + id, limits: want, why: "the host has no such cgroup controller"})
	case !v2:
		return cgroupPlan{why: "an ordinary user gets no cgroup on a cgroup v1 host"}
	case !systemd.IsRunningSystemd():
		return cgroupPlan{why: "an ordinary user gets a cgroup only from systemd, which is not running"}
	}
	uid := os.Geteuid()
	// MCP hosts start their servers without the variables that name the user's bus.
	if os.Getenv("XDG_RUNTIME_DIR") == "" {
		_ = os.Setenv("XDG_RUNTIME_DIR", fmt.Sprintf("/run/user/%d", uid))
	}
	bus, err := systemd.DetectUserDbusSessionBusAddress()
	if err != nil {
		return cgroupPlan{why: "this user has no systemd session bus"}
	}
	parent := fmt.Sprintf("/user.slice/user-%d.slice/user@%d.service", uid, uid)
	return probeSystemd(withControllers(cgroupPlan{path: "user.slice:realm:" + id, systemd: true}, want, parent), parent, bus)
}

// withControllers keeps the limits whose controller the parent cgroup has.
func withControllers(plan cgroupPlan, want spec.Limits, parent string) cgroupPlan {
	list, _ := os.ReadFile(filepath.Join(cgroupRoot, parent, "cgroup.controllers"))
	have := strings.Fields(string(list))
	if slices.Contains(have, "pids") {
		plan.limits.Pids = want.Pids
	}
	if slices.Contains(have, "memory") {
		plan.limits.MemoryBytes = want.MemoryBytes
	}
	if slices.Contains(have, "cpu") {
		plan.limits.CPUs = want.CPUs
	}
	plan.why = "its cgroup controller is not delegated to this user"
	return plan
}

// cgroupRecord is written before the cgroup is made. libcontainer's own state
// comes later, so a shim killed in between would leave a cgroup that nothing names.
type cgroupRecord struct {
	Config *cgroups.Cgroup   `json:"config"`
	Paths  map[string]string `json:"paths"`
}

const cgroupRecordName = "cgroup.json"

func recordCgroup(dir string, config *cgroups.Cgroup) error {
	m, err := manager.New(config)
	if err != nil {
		return fmt.Errorf("plan the cgroup: %w", err)
	}
	data, err := json.Marshal(cgroupRecord{Config: config, Paths: m.GetPaths()})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, cgroupRecordName), data, 0o600)
}

// Reap removes what a container left in and through its folder dir. Its
// processes must have ended or be ending, as they are once its shim is dead.
// It can be repeated.
func Reap(dir string) error {
	data, err := os.ReadFile(filepath.Join(dir, cgroupRecordName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A torn record was being written, so its cgroup was not yet made.
	var record cgroupRecord
	if json.Unmarshal(data, &record) == nil {
		if err := record.destroy(); err != nil {
			return fmt.Errorf("remove the cgroup: %w", err)
		}
	}
	return os.RemoveAll(dir)
}

func (r cgroupRecord) destroy() error {
	m, err := manager.NewWithPaths(r.Config, r.Paths)
	if err != nil {
		return err
	}
	// A cgroup is busy until the kernel has finished with its last process.
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if err := m.Destroy(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
