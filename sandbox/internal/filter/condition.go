package filter

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// code is classic BPF, whose jumps count the instructions that they pass over.
type code = []unix.SockFilter

const (
	maxJump = 255
	maxArgs = 6
)

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, yes, no int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: uint8(yes), Jf: uint8(no)}
}

func answer(verdict uint32) code { return code{{Code: unix.BPF_RET, K: verdict}} }

// when runs then if all the conditions hold, and otherwise goes on after it.
// So few conditions are allowed that no jump is too long.
func when(conditions []specs.LinuxSeccompArg, then code) (code, error) {
	for _, c := range conditions {
		if c.Index >= maxArgs || len(conditions) > maxArgs {
			return nil, fmt.Errorf("a call has only %d arguments", maxArgs)
		}
		// Both architectures keep the low half first.
		low := argsAt + 8*uint32(c.Index)
		switch c.Op {
		case specs.OpEqualTo:
			then = whenEqual(low, 1<<64-1, c.Value, then)
		case specs.OpMaskedEqual:
			then = whenEqual(low, c.Value, c.ValueTwo, then)
		case specs.OpLessThan:
			then = slices.Concat(code{
				load(low + 4), jump(unix.BPF_JGT, uint32(c.Value>>32), 3+len(then), 0), jump(unix.BPF_JEQ, uint32(c.Value>>32), 0, 2),
				load(low), jump(unix.BPF_JGE, uint32(c.Value), len(then), 0),
			}, then)
		default:
			return nil, fmt.Errorf("the comparison %s is not supported", c.Op)
		}
	}
	return then, nil
}

// whenEqual compares the two halves of an argument, each under its half of mask.
func whenEqual(low uint32, mask, want uint64, then code) code {
	for half := range uint32(2) {
		mask, want := uint32(mask>>(32*half)), uint32(want>>(32*half))
		if mask == 0 && want == 0 {
			continue
		}
		test := code{load(low + 4*half)}
		if mask != 1<<32-1 {
			test = append(test, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: mask})
		}
		then = slices.Concat(test, code{jump(unix.BPF_JEQ, want, 0, len(then))}, then)
	}
	return then
}
