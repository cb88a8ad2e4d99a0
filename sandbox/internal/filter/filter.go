// Package filter compiles the profile's seccomp rules for the supervisor to load.
// libseccomp takes three milliseconds over them at each start, so it is asked only
// for the calls' numbers. The tests hold the program to the one that it would make.
package filter

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"realm/sandbox/internal/bpf"
)

// x32 is the lowest number of a call of that ABI, which shares amd64's architecture word.
const x32 = 1 << 30

var native = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]

// span is the code for the calls from one number up to the next span's. It always returns.
type span struct {
	from uint32
	code bpf.Code
}

// Compile returns the program for an allowlist. A call of another architecture
// kills its thread. It refuses rules that it does not fully understand.
func Compile(rules *specs.LinuxSeccomp) ([]unix.SockFilter, error) {
	otherwise, err := verdict(rules.DefaultAction, rules.DefaultErrnoRet)
	if err != nil {
		return nil, err
	}
	calls, err := byNumber(rules.Syscalls)
	if err != nil {
		return nil, err
	}
	var spans []span
	for number, call := range calls {
		if !call.always {
			call.code = slices.Concat(call.code, bpf.Return(otherwise))
		}
		spans = append(spans, span{uint32(number), call.code})
	}
	kill := bpf.Return(unix.SECCOMP_RET_KILL_THREAD)
	// C libraries take ENOSYS as their cue to use an older call.
	spans = append(spans, span{uint32(len(calls)), bpf.Fail(unix.ENOSYS)}, span{x32, kill})
	// A tracer sets the number to -1 to skip a call.
	spans = append(spans, span{1<<32 - 1, bpf.Return(otherwise)})
	spans = slices.CompactFunc(spans, func(a, b span) bool { return slices.Equal(a.code, b.code) })
	return slices.Concat(bpf.Code{bpf.Load(bpf.Arch), bpf.Jump(unix.BPF_JEQ, native, 1, 0)}, kill, bpf.Code{bpf.Load(bpf.Number)}, search(spans)), nil
}

// call is what the rules say of one system call.
type call struct {
	// code returns verdict if a rule matches, and otherwise runs off its end.
	code    bpf.Code
	verdict uint32
	always  bool
}

func byNumber(rules []specs.LinuxSyscall) ([]call, error) {
	var calls []call
	for _, rule := range rules {
		result, err := verdict(rule.Action, rule.ErrnoRet)
		if err != nil {
			return nil, err
		}
		test, err := when(rule.Args, bpf.Return(result))
		if err != nil {
			return nil, fmt.Errorf("compile the seccomp rule for %s: %w", rule.Names, err)
		}
		for _, name := range rule.Names {
			// A name that the library does not know stays denied. One of another architecture is negative.
			number, err := libseccomp.GetSyscallFromName(name)
			if err != nil || number < 0 {
				continue
			}
			calls = append(calls, make([]call, max(0, int(number)+1-len(calls)))...)
			switch c := &calls[number]; {
			case c.code != nil && c.verdict != result:
				// OCI does not say which would win.
				return nil, fmt.Errorf("the seccomp rules give %s two actions", name)
			case len(rule.Args) == 0:
				*c = call{test, result, true}
			case !c.always:
				c.code, c.verdict = append(c.code, test...), result
			}
		}
	}
	return calls, nil
}

func verdict(name specs.LinuxSeccompAction, errno *uint) (uint32, error) {
	switch {
	case name == specs.ActAllow:
		return unix.SECCOMP_RET_ALLOW, nil
	case name != specs.ActErrno:
		return 0, fmt.Errorf("the seccomp action %s is not supported", name)
	case errno == nil:
		return unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM), nil
	}
	return unix.SECCOMP_RET_ERRNO | uint32(*errno)&unix.SECCOMP_RET_DATA, nil
}

// search runs the span that holds the number which was last loaded.
func search(spans []span) bpf.Code {
	if len(spans) == 1 {
		return spans[0].code
	}
	middle := len(spans) / 2
	below := search(spans[:middle])
	fork := bpf.Code{bpf.Jump(unix.BPF_JGE, spans[middle].from, len(below), 0)}
	if len(below) > bpf.MaxJump {
		fork = bpf.Code{bpf.Jump(unix.BPF_JGE, spans[middle].from, 0, 1), {Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(len(below))}}
	}
	return slices.Concat(fork, below, search(spans[middle:]))
}
