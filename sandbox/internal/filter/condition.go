package filter

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"realm/sandbox/internal/bpf"
)

const maxArgs = 6

// when runs then if all the conditions hold, and otherwise goes on after it.
// So few conditions are allowed that no jump is too long.
func when(conditions []specs.LinuxSeccompArg, then bpf.Code) (bpf.Code, error) {
	for _, c := range conditions {
		if c.Index >= maxArgs || len(conditions) > maxArgs {
			return nil, fmt.Errorf("a call has only %d arguments", maxArgs)
		}
		low := bpf.Argument(uint32(c.Index))
		switch c.Op {
		case specs.OpEqualTo:
			then = whenEqual(low, 1<<64-1, c.Value, then)
		case specs.OpMaskedEqual:
			then = whenEqual(low, c.Value, c.ValueTwo, then)
		case specs.OpLessThan:
			then = slices.Concat(bpf.Code{
				bpf.Load(low + 4), bpf.Jump(unix.BPF_JGT, uint32(c.Value>>32), 3+len(then), 0), bpf.Jump(unix.BPF_JEQ, uint32(c.Value>>32), 0, 2),
				bpf.Load(low), bpf.Jump(unix.BPF_JGE, uint32(c.Value), len(then), 0),
			}, then)
		default:
			return nil, fmt.Errorf("the comparison %s is not supported", c.Op)
		}
	}
	return then, nil
}

// whenEqual compares the two halves of an argument, each under its half of mask.
func whenEqual(low uint32, mask, want uint64, then bpf.Code) bpf.Code {
	for half := range uint32(2) {
		mask, want := uint32(mask>>(32*half)), uint32(want>>(32*half))
		if mask == 0 && want == 0 {
			continue
		}
		test := bpf.Code{bpf.Load(low + 4*half)}
		if mask != 1<<32-1 {
			test = append(test, bpf.And(mask))
		}
		then = slices.Concat(test, bpf.Code{bpf.Jump(unix.BPF_JEQ, want, 0, len(then))}, then)
	}
	return then
}
