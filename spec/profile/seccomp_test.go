package profile

import (
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// lets reads a filter as libseccomp does: any rule, all of whose arguments match.
func lets(filter *specs.LinuxSeccomp, name string, args ...uint64) bool {
	args = append(args, make([]uint64, 6)...)
	differs := func(a specs.LinuxSeccompArg) bool {
		v := args[a.Index]
		return !map[specs.LinuxSeccompOperator]bool{
			specs.OpEqualTo: v == a.Value, specs.OpNotEqual: v != a.Value, specs.OpMaskedEqual: v&a.Value == a.ValueTwo,
			specs.OpLessThan: v < a.Value, specs.OpGreaterThan: v > a.Value,
		}[a.Op]
	}
	return slices.ContainsFunc(filter.Syscalls, func(rule specs.LinuxSyscall) bool {
		return rule.Action == specs.ActAllow && slices.Contains(rule.Names, name) && !slices.ContainsFunc(rule.Args, differs)
	})
}

// These are checked on the filter because a host may itself refuse them, which
// would leave a test inside a container without its control.
func TestSeccomp(t *testing.T) {
	filter, err := Seccomp(false)
	if err != nil || filter.DefaultAction != specs.ActErrno {
		t.Fatal(filter, err)
	}
	for _, row := range []struct {
		allowed bool
		name    string
		args    []uint64
	}{
		{false, "io_uring_setup", nil}, {false, "mount", nil}, {false, "setns", nil}, {false, "bpf", nil}, {false, "keyctl", nil},
		{false, "socket", []uint64{unix.AF_VSOCK}}, {false, "socket", []uint64{1<<32 | unix.AF_VSOCK}},
		{true, "socket", []uint64{unix.AF_UNIX}}, {true, "socket", []uint64{unix.AF_INET6}}, {true, "ptrace", nil},
		{false, "ioctl", []uint64{0, unix.TIOCSTI}}, {false, "ioctl", []uint64{0, 1<<32 | unix.TIOCSTI}}, {false, "ioctl", []uint64{0, unix.TIOCLINUX}},
		{true, "ioctl", []uint64{0, unix.TIOCSTI + 1}}, {true, "ioctl", []uint64{0, unix.TCGETS}}, {true, "ioctl", []uint64{0, unix.FICLONE}},
	} {
		if got := lets(filter, row.name, row.args...); got != row.allowed {
			t.Errorf("%s%x is allowed: %v", row.name, row.args, got)
		}
	}
}
