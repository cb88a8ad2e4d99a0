package filter

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"realm/spec/profile"
)

const (
	denied  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type runner func(arch, number uint32, args [maxArgs]uint64) uint32

func machine(t *testing.T, program []unix.SockFilter) runner {
	var instructions []bpf.Instruction
	for _, i := range program {
		instructions = append(instructions, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	must(t, err)
	return func(arch, number uint32, args [maxArgs]uint64) uint32 {
		// This machine is made for packets, and reads each word from its high byte.
		words := []uint32{number, arch, 0, 0}
		for _, arg := range args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		data, _ := binary.Append(nil, binary.BigEndian, words)
		verdict, err := vm.Run(data)
		must(t, err)
		return uint32(verdict)
	}
}

func compiled(t *testing.T, rules *specs.LinuxSeccomp) runner {
	program, err := Compile(rules)
	must(t, err)
	return machine(t, program)
}

// byLibrary has libseccomp compile the rules, and also returns the highest number that they name.
func byLibrary(t *testing.T, rules *specs.LinuxSeccomp) (run runner, newest uint32) {
	operators := map[specs.LinuxSeccompOperator]libseccomp.ScmpCompareOp{
		specs.OpEqualTo: libseccomp.CompareEqual, specs.OpLessThan: libseccomp.CompareLess, specs.OpMaskedEqual: libseccomp.CompareMaskedEqual,
	}
	f, err := libseccomp.NewFilter(libseccomp.ActErrno.SetReturnCode(int16(unix.EPERM)))
	must(t, err)
	defer f.Release()
	for _, rule := range rules.Syscalls {
		action := libseccomp.ActAllow
		if rule.Action != specs.ActAllow {
			action = libseccomp.ActErrno.SetReturnCode(int16(*rule.ErrnoRet))
		}
		var conditions []libseccomp.ScmpCondition
		for _, arg := range rule.Args {
			condition, err := libseccomp.MakeCondition(arg.Index, operators[arg.Op], arg.Value, arg.ValueTwo)
			must(t, err)
			conditions = append(conditions, condition)
		}
		for _, name := range rule.Names {
			if call, err := libseccomp.GetSyscallFromName(name); err == nil {
				must(t, f.AddRuleConditional(call, action, conditions))
				newest = max(newest, uint32(max(call, 0)))
			}
		}
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "program"))
	must(t, err)
	defer file.Close()
	must(t, f.ExportBPF(file))
	data, err := os.ReadFile(file.Name())
	must(t, err)
	program := make([]unix.SockFilter, len(data)/unix.SizeofSockFilter)
	_, err = binary.Decode(data, binary.NativeEndian, program)
	must(t, err)
	return machine(t, program), newest
}

// edges returns the values at which the rules for a call could change their answer:
// each that they name, its neighbours, and each that differs from it in one bit.
func edges(rules *specs.LinuxSeccomp, name string) (values [maxArgs][]uint64) {
	for _, rule := range rules.Syscalls {
		if !slices.Contains(rule.Names, name) {
			continue
		}
		for _, arg := range rule.Args {
			for _, v := range []uint64{arg.Value, arg.ValueTwo} {
				values[arg.Index] = append(values[arg.Index], v-1, v, v+1)
				for bit := range 64 {
					values[arg.Index] = append(values[arg.Index], v^1<<bit)
				}
			}
		}
	}
	for i := range values {
		values[i] = slices.Compact(slices.Sorted(slices.Values(append(values[i], 0, 1<<64-1))))
	}
	return values
}

// agree tries every call, with each edge of each argument beside random edges of the others.
func agree(t *testing.T, rules *specs.LinuxSeccomp) (verdicts map[uint32]bool) {
	run, random := compiled(t, rules), rand.New(rand.NewPCG(1, 2))
	library, newest := byLibrary(t, rules)
	verdicts = map[uint32]bool{}
	for number := range newest + 1 {
		name, _ := libseccomp.ScmpSyscall(number).GetName()
		values := edges(rules, name)
		for index, tried := range values {
			for _, value := range tried {
				var args [maxArgs]uint64
				for i := range args {
					args[i] = values[i][random.IntN(len(values[i]))]
				}
				args[index] = value
				got, want := run(native, number, args), library(native, number, args)
				if verdicts[got] = true; got != want {
					t.Fatalf("%s (%d) with %#x gives %#x, and libseccomp's program %#x", name, number, args, got, want)
				}
			}
		}
	}
	return verdicts
}

func TestTheProfileCompilesAsLibseccompWould(t *testing.T) {
	for _, allowSetgid := range []bool{false, true} {
		rules, err := profile.Seccomp(allowSetgid)
		must(t, err)
		if verdicts := agree(t, rules); !verdicts[unix.SECCOMP_RET_ALLOW] || !verdicts[denied] || !verdicts[missing] {
			t.Errorf("want calls that are allowed, denied and missing, got %v", verdicts)
		}
	}
}

func allow(name string, args ...specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow, Args: args}
}

func TestRulesThatTheProfileLacksCompileAsLibseccompWould(t *testing.T) {
	agree(t, &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, Syscalls: []specs.LinuxSyscall{
		allow("read", specs.LinuxSeccompArg{Index: 5, Op: specs.OpLessThan, Value: 7<<32 | 9}),
		allow("write", specs.LinuxSeccompArg{Op: specs.OpMaskedEqual, Value: 6<<32 | 3, ValueTwo: 2<<32 | 1}),
		allow("close", specs.LinuxSeccompArg{Op: specs.OpLessThan, Value: 1 << 40}, specs.LinuxSeccompArg{Index: 1, Op: specs.OpLessThan, Value: 1 << 50}),
		allow("dup", specs.LinuxSeccompArg{Op: specs.OpEqualTo, Value: 1}), allow("dup"),
		allow("kill"), allow("kill", specs.LinuxSeccompArg{Op: specs.OpEqualTo, Value: 1}),
	}})
}

func TestCallsThatTheRulesDoNotKnow(t *testing.T) {
	rules, err := profile.Seccomp(false)
	must(t, err)
	run := compiled(t, rules)
	_, newest := byLibrary(t, rules)
	for _, row := range []struct {
		what               string
		arch, number, want uint32
	}{
		{"a later kernel's first call", native, newest + 1, missing},
		{"its last", native, x32 - 1, missing},
		{"another architecture's call", unix.AUDIT_ARCH_I386, 20, unix.SECCOMP_RET_KILL_THREAD},
		{"a call of the x32 ABI", native, x32 | unix.SYS_GETPID, unix.SECCOMP_RET_KILL_THREAD},
		{"a negative number", native, 1<<31 | unix.SYS_GETPID, unix.SECCOMP_RET_KILL_THREAD},
		{"a call that a tracer skips", native, 1<<32 - 1, denied},
	} {
		if got := run(row.arch, row.number, [maxArgs]uint64{}); got != row.want {
			t.Errorf("%s gives %#x, want %#x", row.what, got, row.want)
		}
	}
}

func TestRulesThatAreNotUnderstoodAreRefused(t *testing.T) {
	equal := specs.LinuxSeccompArg{Op: specs.OpEqualTo}
	for _, rules := range [][]specs.LinuxSyscall{
		{{Names: []string{"read"}, Action: specs.ActTrace}},
		{allow("read", specs.LinuxSeccompArg{Op: specs.OpNotEqual})},
		{allow("read", specs.LinuxSeccompArg{Index: maxArgs, Op: specs.OpEqualTo})},
		{allow("read", slices.Repeat([]specs.LinuxSeccompArg{equal}, maxArgs+1)...)},
		{allow("read"), {Names: []string{"read"}, Action: specs.ActErrno, Args: []specs.LinuxSeccompArg{equal}}},
	} {
		if _, err := Compile(&specs.LinuxSeccomp{DefaultAction: specs.ActErrno, Syscalls: rules}); err == nil {
			t.Errorf("%+v was compiled", rules)
		}
	}
}
