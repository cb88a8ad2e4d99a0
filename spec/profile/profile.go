// Package profile turns a policy into a hardened OCI spec, and judges whether
// a running container has that profile. It reads no files: the caller looks at
// the host and the kernel, and passes in what it saw.
package profile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"realm/spec"
)

// Fixed paths inside a container.
const (
	Home = spec.Home
	// Init is the first process of a session's own container.
	Init = spec.OwnDir + "/realm-init"
	// Supervisor is the shim's program, which supervises an engine's container.
	Supervisor = spec.OwnDir + "/realm-shim"
	// Keep is its first argument where it gives a command job control.
	Keep = "keep"
	// Control is a link to it, by which it plays realmctl.
	Control = spec.OwnDir + "/bin/realmctl"
	// MaskFile and MaskDir have mode 0 on a read-only mount, so that their
	// owner can neither open them nor change the mode.
	MaskFile = spec.OwnDir + "/hidden-file"
	MaskDir  = spec.OwnDir + "/hidden-folder"
	// Shadow, also of mode 0, holds a second view of each writable bind. The
	// kernel refuses to rename a folder that is a mount point in any view, so
	// a pin made here leaves the visible tree free of mount boundaries, across
	// which rename and link would fail.
	Shadow = spec.OwnDir + "/shadow"
	// DevLink leads to /dev. The root is built at the host's /dev/pts, and
	// libcontainer would take a target of that name for the root itself.
	DevLink = spec.OwnDir + "/dev"
)

// Hostname is the same in every container, so that it tells nothing of the host.
const Hostname = "realm"

// cpuPeriod is the scheduler's default period, in microseconds.
const cpuPeriod = 100000

// Identity says who commands are.
type Identity struct {
	// HostUID and HostGID are what the kernel checks. Neither is ever root's.
	HostUID, HostGID uint32
	// UID and GID are what commands see.
	UID, GID uint32
}

// Bind shows a host path inside.
type Bind struct {
	Source, Target string
	Writable       bool
	// Idmap shows root's files as the sandbox user's.
	Idmap bool
}

// Input is everything that a spec is made from.
type Input struct {
	Identity Identity
	// Root is where the container's init builds the empty root.
	Root  string
	Binds []Bind
	// Limits that are zero are left to the host.
	Limits spec.Limits
	// ScratchBytes is shared out among /tmp, /dev/shm and /run.
	ScratchBytes int64
	// CgroupsPath is empty where the container gets no cgroup.
	CgroupsPath string
	Env         []string
	Umask       uint32
	AllowSetgid bool
}

// Build returns the spec of a session's container. Its filter is not in it: the
// supervisor loads that, which is Seccomp's, once it has nested a user namespace
// to show the user their own uid. Nesting takes CAP_SETFCAP, which it then gives
// up. Verify sees to both.
func Build(in Input) *specs.Spec {
	bootstrap := []string{"CAP_SETFCAP"}

	id := in.Identity
	s := &specs.Spec{
		Version:  specs.Version,
		Hostname: Hostname,
		Root:     &specs.Root{Path: in.Root, Readonly: true},
		Process: &specs.Process{
			Args:            []string{Init, "supervise", strconv.Itoa(int(id.UID)), strconv.Itoa(int(id.GID))},
			Env:             in.Env,
			Cwd:             "/",
			User:            specs.User{Umask: &in.Umask},
			NoNewPrivileges: true,
			Capabilities:    &specs.LinuxCapabilities{Bounding: bootstrap, Effective: bootstrap, Permitted: bootstrap},
		},
		Mounts: mounts(in),
		Linux: &specs.Linux{
			UIDMappings:       []specs.LinuxIDMapping{{HostID: id.HostUID, Size: 1}},
			GIDMappings:       []specs.LinuxIDMapping{{HostID: id.HostGID, Size: 1}},
			RootfsPropagation: "rprivate",
			CgroupsPath:       in.CgroupsPath,
			Resources:         Resources(in.Limits),
			MaskedPaths:       MaskedPaths(),
			// Under cgroup v1, libcontainer leaves the folder of controllers writable.
			ReadonlyPaths: append(ReadonlyPaths(), "/sys/fs/cgroup"),
			// The loopback is private, so a dev server may take port 80.
			Sysctl: map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"},
		},
	}
	for _, ns := range []specs.LinuxNamespaceType{
		specs.UserNamespace, specs.MountNamespace, specs.PIDNamespace, specs.IPCNamespace,
		specs.UTSNamespace, specs.CgroupNamespace, specs.NetworkNamespace,
	} {
		s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: ns})
	}
	denySwap(s, in.Limits)
	return s
}

// MaskedPaths are the kernel's files that tell of the host.
func MaskedPaths() []string {
	return []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/key-users",
		"/proc/latency_stats", "/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
		"/sys/devices/virtual/powercap", "/sys/firmware",
	}
}

// ReadonlyPaths are the kernel's files that could change the host.
func ReadonlyPaths() []string {
	return []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
}

// Resources states the limits that are not zero.
func Resources(l spec.Limits) *specs.LinuxResources {
	r := &specs.LinuxResources{}
	if l.Pids > 0 {
		r.Pids = &specs.LinuxPids{Limit: &l.Pids}
	}
	if l.MemoryBytes > 0 {
		// OCI's swap counts memory too, so an equal value allows no swap.
		r.Memory = &specs.LinuxMemory{Limit: &l.MemoryBytes, Swap: &l.MemoryBytes}
	}
	if l.CPUs > 0 {
		r.CPU = &specs.LinuxCPU{Quota: new(int64(l.CPUs * cpuPeriod)), Period: new(uint64(cpuPeriod))}
	}
	return r
}

// Scratch returns the size-capped tmpfs mounts. Their pages count against the
// memory limit and no kill frees them, so together they stay below total.
func Scratch(total int64) []specs.Mount {
	return []specs.Mount{
		tmpfs("/tmp", total/2, "mode=1777"),
		tmpfs("/run", total/16, "mode=755"),
		tmpfs("/dev/shm", total/4, "mode=1777"),
	}
}

func tmpfs(target string, size int64, options ...string) specs.Mount {
	options = append(options, "nosuid", "nodev", fmt.Sprintf("size=%d", size))
	return specs.Mount{Destination: target, Type: "tmpfs", Source: "tmpfs", Options: options}
}

func mounts(in Input) []specs.Mount {
	kernel := func(target, fstype string, options ...string) specs.Mount {
		return specs.Mount{Destination: target, Type: fstype, Source: fstype, Options: append(options, "nosuid", "noexec")}
	}
	all := []specs.Mount{
		kernel("/proc", "proc", "nodev"),
		kernel("/sys", "sysfs", "nodev", "ro"),
		kernel("/dev", "tmpfs", "ro", "mode=755", "size=64k"),
		kernel(DevLink+"/pts", "devpts", "newinstance", "ptmxmode=0666", "mode=0620", "max=256"),
	}
	if in.CgroupsPath != "" {
		// Go and the JVM size their heaps and thread pools from these files.
		all = append(all, kernel("/sys/fs/cgroup", "cgroup", "nodev", "ro"))
	}
	scratch := Scratch(in.ScratchBytes)
	all = append(all, scratch...)
	for _, b := range in.Binds {
		all = append(all, bind(b, in.Identity))
		if b.Writable {
			all = append(all, bind(Bind{Source: b.Source, Target: Shadow + b.Target}, in.Identity))
		}
	}
	// The folders that lead to a bind within a tmpfs would be the workload's
	// to write in, and to rename with the bind below them.
	for _, b := range in.Binds {
		for _, s := range scratch {
			below, ok := strings.CutPrefix(b.Target, s.Destination+"/")
			top, _, _ := strings.Cut(below, "/")
			top = filepath.Join(s.Destination, top)
			if ok && !slices.ContainsFunc(all, func(m specs.Mount) bool { return m.Destination == top }) {
				all = append(all, tmpfs(top, 64<<10, "ro", "mode=755"))
			}
		}
	}
	slices.SortStableFunc(all, func(a, b specs.Mount) int {
		return strings.Count(a.Destination, "/") - strings.Count(b.Destination, "/")
	})
	return all
}

func bind(b Bind, id Identity) specs.Mount {
	m := specs.Mount{Destination: b.Target, Type: "bind", Source: b.Source, Options: []string{"rbind", "rnosuid", "rnodev"}}
	if !b.Writable {
		m.Options = append(m.Options, "rro")
	}
	if b.Idmap {
		// A tree that the parent clones for an idmap keeps the host's peer group.
		m.Options = append(m.Options, "ridmap", "rprivate")
		m.UIDMappings = []specs.LinuxIDMapping{{HostID: id.HostUID, Size: 1}}
		m.GIDMappings = []specs.LinuxIDMapping{{HostID: id.HostGID, Size: 1}}
	}
	return m
}
