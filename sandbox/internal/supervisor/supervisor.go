// Package supervisor is the container's resident PID 1, and the shim's link to it.
//
// The supervisor is the C in this folder. It takes over a program that links
// this package and is started as "supervise", before Go's runtime starts. So it
// starts in a fraction of a millisecond, holds a few pages, and needs no new
// thread while a fork storm holds every pid. It starts commands for the shim, which
// it trusts, and exits when the shim's socket closes; the kernel then ends everything
// else in the pid namespace.
//
// The Go is the shim's side. The shim does not trust the supervisor, which shares
// the workload's uid: replies have a fixed size, and descriptors are checked by
// whoever takes them. protocol.h has the messages.
package supervisor

// #include "protocol.h"
import "C"

import (
	"fmt"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Op is what a request asks for.
type Op uint32

// The operations, which protocol.h describes.
const (
	Filter      Op = C.REALM_FILTER
	Spawn       Op = C.REALM_SPAWN
	Signal      Op = C.REALM_SIGNAL
	Kill        Op = C.REALM_KILL
	CloseOutput Op = C.REALM_CLOSE_OUTPUT
	Release     Op = C.REALM_RELEASE
	Count       Op = C.REALM_COUNT
	Shutdown    Op = C.REALM_SHUTDOWN
	Socket      Op = C.REALM_SOCKET
	Confine     Op = C.REALM_CONFINE
	Bind        Op = C.REALM_BIND
)

// Request goes from the shim to the supervisor.
type Request struct {
	Op Op
	ID uint64
	// Arg is the signal, the output's number, the address family or the umask.
	Arg int
	// Type and Protocol are a Socket's.
	Type, Protocol int
	// Command is for Spawn, Program for Filter and Confine, and Name for Bind.
	Command *Command
	Program []unix.SockFilter
	Name    string
}

// Command is what to start. Argv must not be empty, and Dir must hold no NUL. Any other string
// is cut at its first NUL.
type Command struct {
	Argv, Env   []string
	Dir         string
	Terminal    *Terminal
	MergeStderr bool
	// EndsTree kills what is left of the command's session when it exits.
	EndsTree bool
	// MaxProcs sets RLIMIT_NPROC, and MaxData the hard RLIMIT_DATA, with SoftData as the soft
	// one. A zero MaxProcs or MaxData leaves that limit alone.
	MaxProcs, MaxData, SoftData uint64
	// KillAfter, unless zero, is how long the command may run before the supervisor kills it.
	KillAfter time.Duration
	// Mark, unless zero, becomes the soft RLIMIT_LOCKS. See gate.MarkBase.
	Mark uint64
}

// Terminal asks for a pseudo-terminal in place of pipes.
type Terminal struct {
	Rows, Columns uint16
}

// Reply goes from the supervisor to the shim.
type Reply struct {
	ID    uint64
	Errno unix.Errno
	// BadDir says that Errno came from entering Command.Dir.
	BadDir bool
	// Value is the wait status or the count.
	Value int
	// FDs must be closed by whoever receives the reply.
	FDs []int
}

const (
	headerBytes = C.sizeof_struct_realm_request
	replyBytes  = C.sizeof_struct_realm_reply
	maxFiles    = C.REALM_MAX_FILES
)

func (r *Request) encode() []byte {
	h := C.struct_realm_request{id: C.uint64_t(r.ID), op: C.uint32_t(r.Op), arg: C.int(r.Arg), _type: C.int(r.Type), protocol: C.int(r.Protocol)}
	frame := make([]byte, headerBytes, 1024)
	frame = append(frame, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(r.Program))), len(r.Program)*unix.SizeofSockFilter)...)
	frame = append(frame, r.Name...)
	if c := r.Command; c != nil {
		h.argc, h.envc = C.uint32_t(len(c.Argv)), C.uint32_t(len(c.Env))
		h.merge_stderr, h.ends_tree = C.bool(c.MergeStderr), C.bool(c.EndsTree)
		h.max_procs, h.max_data, h.soft_data = C.uint64_t(c.MaxProcs), C.uint64_t(c.MaxData), C.uint64_t(c.SoftData)
		h.kill_after_ms, h.mark = C.int64_t(c.KillAfter.Milliseconds()), C.uint64_t(c.Mark)
		if t := c.Terminal; t != nil {
			h.terminal, h.rows, h.columns = true, C.uint16_t(t.Rows), C.uint16_t(t.Columns)
		}
		// The quoted name is for the message of a failed exec. It is cut so that the message
		// fits in the command's pipe: nobody reads that yet, so a longer write would block the supervisor.
		frame = fmt.Appendf(frame, "%s\x00%.256q\x00", c.Dir, c.Argv[0])
		for _, list := range [][]string{c.Argv, c.Env} {
			for _, text := range list {
				// What follows a NUL would pass for the next string.
				text, _, _ = strings.Cut(text, "\x00")
				frame = append(append(frame, text...), 0)
			}
		}
	}
	h.size = C.uint32_t(len(frame) - headerBytes)
	copy(frame, unsafe.Slice((*byte)(unsafe.Pointer(&h)), headerBytes))
	return frame
}

func decodeReply(frame []byte) Reply {
	var r C.struct_realm_reply
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&r)), replyBytes), frame)
	return Reply{ID: uint64(r.id), Errno: unix.Errno(uint32(r.error)), BadDir: r.bad_dir != 0, Value: int(r.value)}
}
