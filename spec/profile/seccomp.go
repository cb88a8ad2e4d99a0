package profile

import (
	"fmt"
	"slices"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// modeArg and createArgs say where each call that sets a file's mode keeps it.
// mkdir is absent because it ignores the setuid and setgid bits.
var (
	modeArg = []struct {
		name string
		mode uint
	}{{"chmod", 1}, {"fchmod", 1}, {"fchmodat", 2}, {"fchmodat2", 2}, {"creat", 1}, {"mknod", 1}, {"mknodat", 2}}
	createArgs = []struct {
		name        string
		flags, mode uint
	}{{"open", 1, 2}, {"openat", 2, 3}}
)

// Seccomp returns Moby's allowlist for a process with no capabilities, which
// already leaves out new namespaces, io_uring and AF_VSOCK, narrowed further.
// It names no architecture, so that only the native one is compiled.
func Seccomp(allowSetgid bool) (*specs.LinuxSeccomp, error) {
	filter, err := seccomp.GetDefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}})
	if err != nil {
		return nil, fmt.Errorf("load the base seccomp profile: %w", err)
	}
	filter.Architectures = nil

	narrowed := append(noSetID(allowSetgid), allowExcept("ioctl", 1, unix.TIOCSTI, unix.TIOCLINUX)...)
	narrowed = append(narrowed,
		// Limits may be read, but changed only for the caller: the supervisor
		// has the workload's uid.
		allow("prlimit64", masked(0, 1<<32-1, 0)),
		allow("prlimit64", specs.LinuxSeccompArg{Index: 2, Op: specs.OpEqualTo}),
	)
	// socketcall would go around the rules on socket's domain.
	replaced := []string{"socketcall"}
	for _, rule := range narrowed {
		replaced = append(replaced, rule.Names...)
	}
	for i, rule := range filter.Syscalls {
		filter.Syscalls[i].Names = slices.DeleteFunc(rule.Names, func(name string) bool { return slices.Contains(replaced, name) })
	}
	filter.Syscalls = append(filter.Syscalls, narrowed...)
	// Debuggers and sanitizers turn address randomisation off for their child.
	const addrNoRandomize = 0x0040000
	filter.Syscalls = append(filter.Syscalls, allow("personality", specs.LinuxSeccompArg{Value: addrNoRandomize, Op: specs.OpEqualTo}))
	return filter, nil
}

// noSetID keeps setuid and setgid files out of the workspace, where nosuid
// would protect the container but not the host.
func noSetID(allowSetgid bool) []specs.LinuxSyscall {
	bits := uint64(unix.S_ISUID | unix.S_ISGID)
	if allowSetgid {
		bits = unix.S_ISUID
	}
	// Seccomp cannot see openat2's mode. Callers take ENOSYS as their cue to
	// use openat.
	rules := []specs.LinuxSyscall{{Names: []string{"openat2"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))}}
	for _, call := range modeArg {
		rules = append(rules, allow(call.name, masked(call.mode, bits, 0)))
	}
	// Without these flags the mode is unused, and may hold anything.
	const creating = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	for _, call := range createArgs {
		rules = append(rules, allow(call.name, masked(call.flags, creating, 0)), allow(call.name, masked(call.mode, bits, 0)))
	}
	return rules
}

// allowExcept allows a call unless the low 32 bits of an argument, which are
// all that the kernel reads, equal a denied value. A rule compares an argument
// only once, so there is one rule for each prefix that no denied value has.
func allowExcept(name string, arg uint, denied ...uint64) []specs.LinuxSyscall {
	var rules []specs.LinuxSyscall
	var walk func(prefix, mask uint64, bit int)
	walk = func(prefix, mask uint64, bit int) {
		switch {
		case !slices.ContainsFunc(denied, func(v uint64) bool { return v&mask == prefix }):
			rules = append(rules, allow(name, masked(arg, mask, prefix)))
		case bit >= 0:
			walk(prefix, mask|1<<bit, bit-1)
			walk(prefix|1<<bit, mask|1<<bit, bit-1)
		}
	}
	walk(0, 0, 31)
	return rules
}

func allow(name string, arg specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{arg}}
}

func masked(index uint, mask, want uint64) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Index: index, Value: mask, ValueTwo: want, Op: specs.OpMaskedEqual}
}
