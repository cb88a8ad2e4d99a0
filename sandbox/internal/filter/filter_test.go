package filter

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"realm/spec/profile"
)

var native = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]

// compiled returns the profile's rules, and a function that runs their program.
func compiled(t *testing.T) (*specs.LinuxSeccomp, func(arch, number uint32, args [6]uint64) uint32) {
	rules, err := profile.Seccomp(false)
	if err != nil {
		t.Fatal(err)
	}
	program, err := Compile(rules)
	if err != nil {
		t.Fatal(err)
	}
	var instructions []bpf.Instruction
	for _, i := range program {
		instructions = append(instructions, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	return rules, func(arch, number uint32, args [6]uint64) uint32 {
		// This machine is made for packets, and reads each word from its high byte.
		words := []uint32{number, arch, 0, 0}
		for _, arg := range args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		data, _ := binary.Append(nil, binary.BigEndian, words)
		verdict, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(verdict)
	}
}

// byRules reads the rules as the OCI specification does.
func byRules(rules *specs.LinuxSeccomp, name string, args [6]uint64) uint32 {
	fails := func(a specs.LinuxSeccompArg) bool {
		v := args[a.Index]
		return !map[specs.LinuxSeccompOperator]bool{
			specs.OpEqualTo: v == a.Value, specs.OpNotEqual: v != a.Value, specs.OpMaskedEqual: v&a.Value == a.ValueTwo,
			specs.OpLessThan: v < a.Value, specs.OpGreaterThan: v > a.Value,
		}[a.Op]
	}
	for _, rule := range rules.Syscalls {
		switch {
		case !slices.Contains(rule.Names, name) || slices.ContainsFunc(rule.Args, fails):
		case rule.Action == specs.ActAllow:
			return unix.SECCOMP_RET_ALLOW
		default:
			return unix.SECCOMP_RET_ERRNO | uint32(*rule.ErrnoRet)
		}
	}
	return unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
}

func TestTheProgramDoesWhatTheRulesSay(t *testing.T) {
	rules, run := compiled(t)
	random := rand.New(rand.NewPCG(1, 2))
	values := []uint64{0, 0, 1, 2, 8, unix.AF_VSOCK, unix.TIOCSTI, unix.TIOCSTI | 1<<32, unix.O_CREAT, unix.S_ISUID | 0o755, 0o644, unix.CLONE_NEWUSER, 1<<64 - 1}
	verdicts := map[uint32]bool{}
	// Up to a call that every kernel and library that Realm runs on has.
	for number := range uint32(unix.SYS_LANDLOCK_RESTRICT_SELF) {
		name, _ := libseccomp.ScmpSyscall(number).GetName()
		for range 20 {
			var args [6]uint64
			for i := range args {
				args[i] = values[random.IntN(len(values))]
			}
			got, want := run(native, number, args), byRules(rules, name, args)
			if verdicts[got] = true; got != want {
				t.Fatalf("%s (%d) with %#x gives %#x, want %#x", name, number, args, got, want)
			}
		}
	}
	if len(verdicts) != 3 {
		t.Errorf("want calls that are allowed, denied and missing, got %v", verdicts)
	}
}

func TestCallsThatTheRulesDoNotKnow(t *testing.T) {
	_, run := compiled(t)
	if got := run(native, 4000, [6]uint64{}); got != unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS) {
		t.Errorf("a call of a later kernel gives %#x, want ENOSYS", got)
	}
	if got := run(unix.AUDIT_ARCH_I386, 20, [6]uint64{}); got != unix.SECCOMP_RET_KILL_THREAD {
		t.Errorf("another architecture's call gives %#x, want a kill", got)
	}
	if got := run(native, 1<<30|unix.SYS_GETPID, [6]uint64{}); got == unix.SECCOMP_RET_ALLOW {
		t.Error("a call of the x32 ABI is allowed")
	}
}

func TestRulesThatAreNotUnderstoodAreRefused(t *testing.T) {
	for _, rule := range []specs.LinuxSyscall{
		{Names: []string{"read"}, Action: specs.ActTrace},
		{Names: []string{"read"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{{Op: "SCMP_CMP_ANY"}}},
	} {
		if _, err := Compile(&specs.LinuxSeccomp{DefaultAction: specs.ActErrno, Syscalls: []specs.LinuxSyscall{rule}}); err == nil {
			t.Errorf("%+v was compiled", rule)
		}
	}
}
