// Package filter compiles the profile's seccomp rules for the supervisor to load.
// libcontainer would compile them in the container's init, after the mounts; done
// here, the two overlap.
package filter

import (
	"encoding/binary"
	"fmt"
	"io"

	"realm/sandbox/internal/supervisor"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

var operators = map[specs.LinuxSeccompOperator]libseccomp.ScmpCompareOp{
	specs.OpEqualTo: libseccomp.CompareEqual, specs.OpNotEqual: libseccomp.CompareNotEqual,
	specs.OpLessThan: libseccomp.CompareLess, specs.OpLessEqual: libseccomp.CompareLessOrEqual,
	specs.OpGreaterThan: libseccomp.CompareGreater, specs.OpGreaterEqual: libseccomp.CompareGreaterEqual,
	specs.OpMaskedEqual: libseccomp.CompareMaskedEqual,
}

// Compile returns the program for an allowlist. A call of another architecture
// kills its thread. It refuses rules that it does not fully understand.
func Compile(rules *specs.LinuxSeccomp) ([]unix.SockFilter, error) {
	otherwise, err := action(rules.DefaultAction, rules.DefaultErrnoRet)
	if err != nil {
		return nil, err
	}
	f, err := libseccomp.NewFilter(otherwise)
	if err != nil {
		return nil, fmt.Errorf("compile the seccomp filter: %w", err)
	}
	defer f.Release()
	// A binary tree, where the library has it; a list is slower but as strict.
	_ = f.SetOptimize(2)
	var newest libseccomp.ScmpSyscall
	for _, rule := range rules.Syscalls {
		for _, name := range rule.Names {
			// A name that the library does not know stays denied.
			call, err := libseccomp.GetSyscallFromName(name)
			if err != nil {
				continue
			}
			if err := add(f, call, rule, otherwise); err != nil {
				return nil, fmt.Errorf("compile the seccomp rule for %s: %w", name, err)
			}
			newest = max(newest, call)
		}
	}
	program, err := export(f)
	if err != nil {
		return nil, fmt.Errorf("compile the seccomp filter: %w", err)
	}
	return append(newerAreMissing(uint32(newest)), program...), nil
}

func action(name specs.LinuxSeccompAction, errno *uint) (libseccomp.ScmpAction, error) {
	switch {
	case name == specs.ActAllow:
		return libseccomp.ActAllow, nil
	case name != specs.ActErrno:
		return libseccomp.ActInvalid, fmt.Errorf("the seccomp action %s is not supported", name)
	case errno == nil:
		return libseccomp.ActErrno.SetReturnCode(int16(unix.EPERM)), nil
	}
	return libseccomp.ActErrno.SetReturnCode(int16(*errno)), nil
}

func add(f *libseccomp.ScmpFilter, call libseccomp.ScmpSyscall, rule specs.LinuxSyscall, otherwise libseccomp.ScmpAction) error {
	verdict, err := action(rule.Action, rule.ErrnoRet)
	if err != nil || verdict == otherwise {
		return err
	}
	var conditions []libseccomp.ScmpCondition
	for _, arg := range rule.Args {
		condition, err := libseccomp.MakeCondition(arg.Index, operators[arg.Op], arg.Value, arg.ValueTwo)
		if err != nil {
			return err
		}
		conditions = append(conditions, condition)
	}
	return f.AddRuleConditional(call, verdict, conditions)
}

func export(f *libseccomp.ScmpFilter) ([]unix.SockFilter, error) {
	file, err := supervisor.MemoryFile("filter")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := f.ExportBPF(file); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	program := make([]unix.SockFilter, size/unix.SizeofSockFilter)
	return program, binary.Read(io.NewSectionReader(file, 0, size), binary.NativeEndian, program)
}

// newerAreMissing answers ENOSYS for calls above newest, which C libraries take
// as their cue to use an older one. It can only refuse: all else goes on to the
// rules, as do the numbers of the x32 ABI, which the rules kill.
func newerAreMissing(newest uint32) []unix.SockFilter {
	const x32 = 1 << 30
	return []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: 0},
		{Code: unix.BPF_JMP | unix.BPF_JSET, K: x32, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JGT, K: newest, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	}
}
