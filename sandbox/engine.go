package sandbox

import (
	"errors"
	"fmt"
	"os"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer"

	"realm/spec"
	"realm/spec/profile"
)

// This file lends a session's checks to containers that an engine asks for.

const noDelegation = "a rootless engine gets a cgroup only on cgroup v2, from systemd, with the controller delegated"

// Rootless reports whether this process lacks the host's root. A rootless
// engine runs its runtime as uid 0 of a user namespace.
func Rootless() bool { return os.Geteuid() != 0 || userns.RunningInUserNS() }

// CgroupLimits returns those of the limits that an engine's container can get
// from a cgroup.
func CgroupLimits(want spec.Limits, systemd bool) spec.Limits {
	switch v2 := cgroups.IsCgroup2UnifiedMode(); {
	case !Rootless() && v2:
		return withControllers(cgroupPlan{}, want, "/").limits
	case !Rootless():
		return want
	case !v2 || !systemd:
		return spec.Limits{}
	}
	uid := outerUID()
	return withControllers(cgroupPlan{}, want, fmt.Sprintf("/user.slice/user-%d.slice/user@%d.service", uid, uid)).limits
}

// outerUID is who owns the user's systemd: the id that an engine's user
// namespace shows as 0, which it maps first.
func outerUID() int {
	var inner, outer int
	idMap, _ := os.ReadFile("/proc/self/uid_map")
	_, _ = fmt.Sscan(string(idMap), &inner, &outer)
	return outer + os.Geteuid() - inner
}

// Confirm applies masks to a container that is created but not started, then
// verifies its profile and limits from the kernel's view.
func Confirm(container *libcontainer.Container, masks []spec.Mask, want profile.Expect, limits spec.Limits) error {
	state, err := container.State()
	if err != nil {
		return err
	}
	proc := fmt.Sprintf("/proc/%d", state.InitProcessPid)
	s := &Sandbox{pid: state.InitProcessPid}
	if err := s.openMounter(); err != nil {
		return err
	}
	defer s.mounter.Close()
	if err := s.Mask(masks); err != nil {
		return err
	}
	view, viewErr := observe(proc, true)
	want.Host, err = observe("/proc/self", false)
	if err := errors.Join(viewErr, err); err != nil {
		return fmt.Errorf("read the container's state: %w", err)
	}
	if err := profile.Verify(view, want); err != nil || !limits.Required {
		return err
	}
	return measureLimits(state.InitProcessPid, state.CgroupPaths, limits, noDelegation).required()
}
