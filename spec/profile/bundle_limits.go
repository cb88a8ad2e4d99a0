package profile

import (
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"realm/spec"
)

// Clamp lowers asked, which it may change, to those of the limits that are not
// zero, and allows no device beyond libcontainer's harmless ones.
func Clamp(asked *specs.LinuxResources, limits spec.Limits) *specs.LinuxResources {
	r, most := asked, Resources(limits)
	if r == nil {
		r = &specs.LinuxResources{}
	}
	r.Devices = []specs.LinuxDeviceCgroup{{Access: "rwm"}}
	// These raw files are written last, so they would replace the limits.
	maps.DeleteFunc(r.Unified, func(file, _ string) bool {
		return slices.Contains([]string{"pids.max", "memory.max", "memory.swap.max"}, file) || strings.HasPrefix(file, "cpu.max")
	})
	if most.Pids != nil && (r.Pids == nil || !within(r.Pids.Limit, limits.Pids)) {
		r.Pids = most.Pids
	}
	if most.Memory != nil {
		if r.Memory == nil {
			r.Memory = most.Memory
		} else if !within(r.Memory.Limit, limits.MemoryBytes) {
			r.Memory.Limit = most.Memory.Limit
		}
		r.Memory.Swap = new(*r.Memory.Limit)
	}
	if most.CPU != nil {
		if r.CPU == nil {
			r.CPU = most.CPU
		}
		if r.CPU.Period == nil || *r.CPU.Period == 0 {
			r.CPU.Period = most.CPU.Period
		}
		if quota := int64(limits.CPUs * float64(*r.CPU.Period)); !within(r.CPU.Quota, quota) {
			r.CPU.Quota = &quota
		}
		r.CPU.Burst, r.CPU.RealtimeRuntime, r.CPU.RealtimePeriod = nil, nil, nil
	}
	return r
}

// denySwap tells systemd, where it manages the cgroup, that there is no swap.
// libcontainer writes a limit of zero only to the cgroup's file, which systemd
// rewrites from the unit's properties at each daemon-reload.
func denySwap(s *specs.Spec, limits spec.Limits) {
	if limits.MemoryBytes == 0 {
		return
	}
	if s.Annotations == nil {
		s.Annotations = map[string]string{}
	}
	s.Annotations["org.systemd.property.MemorySwapMax"] = "uint64 0"
}

// within takes zero and below, which mean no limit, as too high.
func within(asked *int64, limit int64) bool { return asked != nil && *asked > 0 && *asked <= limit }

// standInRlimits lowers the rlimits that stand in for limits which no cgroup can take.
func standInRlimits(rlimits []specs.POSIXRlimit, h Hardening) []specs.POSIXRlimit {
	lower := func(name string, most uint64) {
		i := slices.IndexFunc(rlimits, func(r specs.POSIXRlimit) bool { return r.Type == name })
		if i < 0 {
			rlimits = append(rlimits, specs.POSIXRlimit{Type: name, Soft: most, Hard: most})
			return
		}
		rlimits[i].Soft, rlimits[i].Hard = min(rlimits[i].Soft, most), min(rlimits[i].Hard, most)
	}
	if h.Cgroup.Pids == 0 {
		lower("RLIMIT_NPROC", uint64(h.Limits.Pids))
	}
	if h.Cgroup.MemoryBytes == 0 {
		lower("RLIMIT_DATA", uint64(h.Limits.MemoryBytes))
	}
	return rlimits
}
