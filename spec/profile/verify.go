package profile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"realm/spec"
)

// Namespaces are the names under /proc/PID/ns of those that a session has to itself.
func Namespaces() []string { return []string{"user", "mnt", "pid", "ipc", "uts", "cgroup", "net"} }

// View is what the kernel tells the host about a process.
type View struct {
	// Status holds the lines of /proc/PID/status by name.
	Status map[string]string
	// Namespaces holds the links of /proc/PID/ns by name.
	Namespaces map[string]string
	Mounts     []MountView
}

// MountView is one line of /proc/PID/mountinfo.
type MountView struct {
	Target, Type string
	Options      []string
	// Propagates is set for a shared or slave mount.
	Propagates bool
}

// Expect holds what differs from one conforming container to another.
type Expect struct {
	// Host is the view of the process that made the container.
	Host View
	// Private lists the namespaces that must differ from the host's.
	Private []string
	// Filters is the number of seccomp filters added to the host's.
	Filters int
	// Identity is nil where an engine chose the user.
	Identity *Identity
	// Writable lists the binds at or below which a mount may be writable.
	Writable []string
	// Devices lists where an engine binds its terminal, and /dev/null as a mask.
	Devices []string
}

// Verify names every way in which v falls short of the profile.
func Verify(v View, want Expect) error {
	var faults []string
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }

	for _, set := range []string{"CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"} {
		if bits, err := strconv.ParseUint(v.Status[set], 16, 64); err != nil || bits != 0 {
			fault("%s is not empty", set)
		}
	}
	if v.Status["NoNewPrivs"] != "1" {
		fault("no-new-privileges is off")
	}
	if v.Status["Seccomp"] != "2" || filters(v) < filters(want.Host)+want.Filters {
		fault("a seccomp filter is missing")
	}
	for _, ns := range want.Private {
		if v.Namespaces[ns] == "" || v.Namespaces[ns] == want.Host.Namespaces[ns] {
			fault("the %s namespace is the host's", ns)
		}
	}
	if id := want.Identity; id != nil {
		if id.HostUID == 0 || !allEqual(v.Status["Uid"], id.HostUID) || !allEqual(v.Status["Gid"], id.HostGID) {
			fault("it runs as the wrong host user")
		}
	}
	if !slices.ContainsFunc(v.Mounts, func(m MountView) bool { return m.Target == "/" }) {
		fault("it has no root mount")
	}
	for i, m := range v.Mounts {
		// Under cgroup v1 this one is made read-only by covering it.
		covered := m.Target == "/sys/fs/cgroup" && slices.ContainsFunc(v.Mounts[i+1:], func(top MountView) bool { return top.Target == m.Target })
		if covered || slices.Contains(want.Devices, m.Target) && !m.Propagates {
			continue
		}
		if problem := checkMount(m, want.Writable); problem != "" {
			fault("%q %s", m.Target, problem)
		}
	}
	if len(faults) > 0 {
		return errors.New("the container does not have the profile: " + strings.Join(faults, "; "))
	}
	return nil
}

func filters(v View) int {
	n, _ := strconv.Atoi(v.Status["Seccomp_filters"])
	return n
}

// allEqual checks the real, effective, saved and file system ids.
func allEqual(line string, id uint32) bool {
	return slices.Equal(strings.Fields(line), slices.Repeat([]string{strconv.Itoa(int(id))}, 4))
}

func checkMount(m MountView, writable []string) string {
	has := func(option string) bool { return slices.Contains(m.Options, option) }
	switch {
	case m.Propagates:
		return "follows the host's mounts"
	case has("ro"), kernelMount(m):
		return ""
	case !has("nosuid") || !has("nodev"):
		return "is writable without nosuid and nodev"
	case slices.ContainsFunc(writable, func(dir string) bool { return spec.Within(m.Target, dir) }):
		return ""
	case m.Type == "tmpfs" && slices.Contains([]string{"/tmp", "/run", "/dev/shm"}, m.Target):
		return ""
	}
	return "is writable"
}

// kernelMount reports whether m is one of the writable mounts that hold no
// files: proc, the terminals, the harmless devices, and /dev/null as a mask.
func kernelMount(m MountView) bool {
	switch m.Target {
	case "/proc":
		return m.Type == "proc"
	case "/dev/pts":
		return m.Type == "devpts"
	case "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty":
		return true
	}
	return slices.Contains(MaskedPaths(), m.Target)
}
