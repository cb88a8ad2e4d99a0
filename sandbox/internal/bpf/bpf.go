// Package bpf has the instructions that seccomp programs are written with. They are
// classic BPF, whose jumps count the instructions that they pass over.
package bpf

import "golang.org/x/sys/unix"

// Code is a run of instructions.
type Code = []unix.SockFilter

// Offsets in the kernel's struct seccomp_data.
const (
	Number = 0
	Arch   = 4
)

// Argument is the offset of an argument's low half, which both architectures keep first.
func Argument(n uint32) uint32 { return 16 + 8*n }

// Load reads the word at an offset.
func Load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// And masks the word that was loaded.
func And(mask uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: mask}
}

// MaxJump is the most instructions that a Jump can pass over.
const MaxJump = 255

// Jump tests the word that was loaded against value.
func Jump(test uint16, value uint32, yes, no int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: uint8(yes), Jf: uint8(no)}
}

// Return ends the program with a verdict.
func Return(verdict uint32) Code { return Code{{Code: unix.BPF_RET, K: verdict}} }

// Fail ends the program, and has the call fail with errno.
func Fail(errno unix.Errno) Code { return Return(unix.SECCOMP_RET_ERRNO | uint32(errno)) }
