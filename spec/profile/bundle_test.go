package profile

import (
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"realm/spec"
)

func TestClamp(t *testing.T) {
	limits := spec.Limits{Pids: 100, MemoryBytes: 1000, CPUs: 1.5}
	for asked, want := range map[int64]int64{-1: 100, 0: 100, 40: 40, 100: 100, 101: 100} {
		r := Clamp(&specs.LinuxResources{
			Pids:    &specs.LinuxPids{Limit: new(asked)},
			Memory:  &specs.LinuxMemory{Limit: new(asked * 10), Swap: new(int64(-1))},
			CPU:     &specs.LinuxCPU{Quota: new(asked * 150), Period: new(uint64(10000))},
			Unified: map[string]string{"memory.max": "max", "cpu.max": "max", "memory.high": "1"},
		}, limits)
		if got := []int64{*r.Pids.Limit, *r.Memory.Limit / 10, *r.Memory.Swap / 10, *r.CPU.Quota / 150}; !slices.Equal(got, []int64{want, want, want, want}) {
			t.Errorf("asked for %d: got %v, want %d", asked, got, want)
		}
		if len(r.Unified) != 1 {
			t.Errorf("raw files could replace the limits: %v", r.Unified)
		}
	}
}

func TestNarrow(t *testing.T) {
	ours, err := Seccomp(false)
	if err != nil {
		t.Fatal(err)
	}
	onlyOne := []specs.LinuxSeccompArg{{Value: 1, Op: specs.OpEqualTo}}
	filter := narrow(ours, &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(unix.ENOSYS)), Syscalls: []specs.LinuxSyscall{
		{Names: []string{"read", "mount", "chmod"}, Action: specs.ActAllow},
		{Names: []string{"write"}, Action: specs.ActAllow, Args: onlyOne},
		{Names: []string{"kill"}, Action: specs.ActNotify},
	}})
	rules := func(name string) []specs.LinuxSyscall {
		return slices.DeleteFunc(slices.Clone(filter.Syscalls), func(r specs.LinuxSyscall) bool { return !slices.Contains(r.Names, name) })
	}
	for name, ok := range map[string]func(specs.LinuxSyscall) bool{
		"read":   func(r specs.LinuxSyscall) bool { return r.Action == specs.ActAllow && r.Args == nil },
		"write":  func(r specs.LinuxSyscall) bool { return slices.Equal(r.Args, onlyOne) },
		"chmod":  func(r specs.LinuxSyscall) bool { return r.Action == specs.ActAllow && len(r.Args) == 1 },
		"kill":   func(r specs.LinuxSyscall) bool { return r.Action == specs.ActErrno },
		"ioctl":  func(r specs.LinuxSyscall) bool { return r.Action == specs.ActErrno && *r.ErrnoRet == uint(unix.ENOSYS) },
		"fchmod": func(r specs.LinuxSyscall) bool { return r.Action == specs.ActErrno },
	} {
		if found := rules(name); len(found) != 1 || !ok(found[0]) {
			t.Errorf("%s: got %+v", name, found)
		}
	}
	if found := rules("mount"); len(found) > 0 || filter.DefaultAction != specs.ActErrno {
		t.Errorf("the engine's filter loosened Realm's: %+v", found)
	}
}

func TestHardenDropsWhatWouldLiftALimit(t *testing.T) {
	const swap = "org.systemd.property.MemorySwapMax"
	s := &specs.Spec{
		Root: &specs.Root{}, Linux: &specs.Linux{}, Process: &specs.Process{Scheduler: &specs.Scheduler{Policy: specs.SchedFIFO}},
		Annotations: map[string]string{"org.systemd.property.MemoryMax": "0", swap: "uint64 1", "org.systemd.property.KillSignal": "15", "other": "kept"},
	}
	limits := spec.DefaultPolicy().Limits
	if err := Harden(s, Hardening{Limits: limits, Cgroup: limits}); err != nil {
		t.Fatal(err)
	}
	if _, kept := s.Annotations["org.systemd.property.MemoryMax"]; kept || len(s.Annotations) != 3 || s.Annotations[swap] != "uint64 0" || s.Process.Scheduler != nil {
		t.Errorf("got annotations %v and scheduler %v", s.Annotations, s.Process.Scheduler)
	}
}

func TestSysctlInterface(t *testing.T) {
	for name, want := range map[string]string{
		"net.ipv4.conf.eth0.forwarding": "eth0", "net/ipv6/neigh/eth1/retrans_time_ms": "eth1",
		"net.ipv4.conf.all.forwarding": "", "net.ipv6.conf.lo.disable_ipv6": "", "net.core.somaxconn": "", "kernel.shmmax": "",
	} {
		if got := sysctlInterface(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
