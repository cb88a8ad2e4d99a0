package profile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"realm/spec"
)

// Hardening is what an engine's bundle is hardened with.
type Hardening struct {
	// Limits are the policy's, and Cgroup those of them that a cgroup can take here.
	Limits, Cgroup spec.Limits
	// Own holds Realm's own binds, which go at and below spec.OwnDir.
	Own []Bind
	// NoPivot says that the root is entered without pivot_root.
	NoPivot bool
	// Network is the path of a network namespace to join, which the caller knows
	// to hold only a loopback. If it is empty, the container gets a new one.
	Network string
}

// Refusal words the refusal of an engine's flag. Podman shows only the
// runtime's message, so the message names the flag.
func Refusal(flag, format string, args ...any) *spec.Error {
	return spec.Errorf(spec.PolicyDenied, "Realm refuses %s: %s", flag, fmt.Sprintf(format, args...)).
		WithHint("leave it out, or run this container on another runtime")
}

// CheckBundle refuses what cannot be hardened without betraying the caller's
// plain intent. isHost reports whether a path names the host's namespace of
// that kind. Bind mounts are for the caller to judge, who can see the host.
func CheckBundle(s *specs.Spec, isHost func(specs.LinuxNamespace) bool) error {
	if s.Process == nil || len(s.Process.Args) == 0 || s.Root == nil || s.Linux == nil {
		return spec.Errorf(spec.SchemaInvalid, "the bundle needs process.args, root and linux").WithHint("correct its config.json")
	}
	if privileged(s) {
		return Refusal("--privileged", "it gives the container the host")
	}
	for _, ns := range []struct {
		kind specs.LinuxNamespaceType
		flag string
	}{{specs.PIDNamespace, "--pid"}, {specs.IPCNamespace, "--ipc"}, {specs.NetworkNamespace, "--network"}} {
		i := slices.IndexFunc(s.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == ns.kind })
		switch {
		case i < 0 || s.Linux.Namespaces[i].Path != "" && isHost(s.Linux.Namespaces[i]):
			return Refusal(ns.flag+"=host", "the container would share the host's %s namespace", ns.kind)
		case ns.kind == specs.PIDNamespace && s.Linux.Namespaces[i].Path != "":
			return Refusal("a shared --pid namespace", "its other processes may be less confined")
		}
	}
	if len(s.Linux.Devices) > 0 {
		return Refusal("--device", "%q is a host device", s.Linux.Devices[0].Path)
	}
	if len(s.Linux.NetDevices) > 0 {
		return Refusal("--device", "the bundle asks for a host network interface")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Linux.Sysctl)) {
		if link := sysctlInterface(name); link != "" {
			return Refusal(fmt.Sprintf("--sysctl %q", name), "the container has only a loopback, and no interface %q", link)
		}
	}
	for _, m := range s.Mounts {
		if !IsBind(m) && !slices.Contains([]string{"tmpfs", "proc", "sysfs", "devpts", "mqueue", "cgroup", "cgroup2"}, m.Type) {
			return Refusal("--volume or --mount", "%q would be a mount of type %q, whose files the policy cannot judge", m.Destination, m.Type)
		}
	}
	return nil
}

// sysctlInterface returns the interface, other than the loopback, that a sysctl is about.
func sysctlInterface(name string) string {
	parts := strings.Split(strings.ReplaceAll(name, "/", "."), ".")
	if len(parts) < 5 || parts[0] != "net" || parts[2] != "conf" && parts[2] != "neigh" || slices.Contains([]string{"all", "default", "lo"}, parts[3]) {
		return ""
	}
	return parts[3]
}

// privileged goes by Podman's word, or by the marks that any engine's flag leaves.
func privileged(s *specs.Spec) bool {
	caps := s.Process.Capabilities
	return strings.EqualFold(s.Annotations["io.podman.annotations.privileged"], "true") ||
		caps != nil && slices.Contains(caps.Bounding, "CAP_SYS_ADMIN") && s.Linux.Seccomp == nil && len(s.Linux.MaskedPaths) == 0
}

// Harden gives the profile to a bundle that has passed CheckBundle. It leaves
// the user namespace, the user, the root's content and the hooks to the engine.
func Harden(s *specs.Spec, h Hardening) error {
	filter, err := Seccomp(false)
	if err != nil {
		return err
	}
	p, l := s.Process, s.Linux
	p.Capabilities, p.NoNewPrivileges = &specs.LinuxCapabilities{}, true
	// A real-time class would go around the CPU limit.
	p.Scheduler = nil
	p.Rlimits = standInRlimits(p.Rlimits, h)
	s.Root.Readonly = true
	s.Mounts = hardenMounts(s.Mounts, h)

	l.Seccomp = narrow(filter, l.Seccomp)
	l.Resources = Clamp(l.Resources, h.Cgroup)
	l.MaskedPaths = union(l.MaskedPaths, MaskedPaths())
	l.ReadonlyPaths = union(l.ReadonlyPaths, append(ReadonlyPaths(), "/sys/fs/cgroup"))
	l.RootfsPropagation = "rprivate"
	if h.NoPivot {
		// libcontainer refuses the pair. Verify still judges the result.
		l.RootfsPropagation = ""
	}
	l.Namespaces = slices.DeleteFunc(l.Namespaces, func(n specs.LinuxNamespace) bool {
		return n.Type == specs.NetworkNamespace || n.Type == specs.MountNamespace
	})
	l.Namespaces = append(l.Namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: h.Network}, specs.LinuxNamespace{Type: specs.MountNamespace})
	if !slices.ContainsFunc(l.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.UTSNamespace }) {
		l.Namespaces = append(l.Namespaces, specs.LinuxNamespace{Type: specs.UTSNamespace})
	}
	// With no capability to bind them, a server still takes its usual low port.
	// A namespace that is joined keeps what its pod chose.
	if h.Network == "" {
		sysctl := map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
		maps.Copy(sysctl, l.Sysctl)
		l.Sysctl = sysctl
	}
	// These become properties of the systemd unit, which can lift a limit or
	// run a program on the host.
	maps.DeleteFunc(s.Annotations, func(key, _ string) bool {
		name, ok := strings.CutPrefix(key, "org.systemd.property.")
		return ok && !slices.Contains([]string{"KillSignal", "TimeoutStopUSec", "TimeoutStopSec", "CollectMode"}, name)
	})
	denySwap(s, h.Cgroup)
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// Expectation returns what Verify must find in the container of a hardened bundle.
func Expectation(s *specs.Spec) Expect {
	want := Expect{
		Private: []string{"mnt", "pid", "ipc", "net"},
		Filters: 1,
		Devices: append([]string{"/dev/console"}, s.Linux.MaskedPaths...),
	}
	for _, m := range s.Mounts {
		if (IsBind(m) || m.Type == "tmpfs" || m.Type == "mqueue") && !IsReadOnly(m) {
			want.Writable = append(want.Writable, m.Destination)
		}
	}
	return want
}
