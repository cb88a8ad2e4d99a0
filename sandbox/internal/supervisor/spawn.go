package supervisor

// #include <stdlib.h>
// #include "spawn.h"
import "C"

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/wire"
)

// step says how far a command got before it failed to start.
type step = C.enum_realm_step

const (
	stepChdir step = C.REALM_CHDIR
	stepExec  step = C.REALM_EXEC
)

func ignoreSignals() { C.realm_ignore_signals() }

// spawn starts c in a session of its own. A child that fails still exists
// until the reaper collects it. The caller holds supervisor.mu.
func spawn(c *wire.Command, stdio [3]int) (pid int, failed step, errno unix.Errno) {
	var allocated []*C.char
	defer func() {
		for _, p := range allocated {
			C.free(unsafe.Pointer(p))
		}
	}()
	vector := func(items ...[]byte) []*C.char {
		v := make([]*C.char, len(items)+1)
		for i, item := range items {
			v[i] = C.CString(string(item))
		}
		allocated = append(allocated, v...)
		return v
	}
	command := C.struct_realm_command{
		dir:       vector(c.Dir)[0],
		stdio:     [3]C.int{C.int(stdio[0]), C.int(stdio[1]), C.int(stdio[2])},
		max_procs: C.rlim_t(c.MaxProcs),
		max_data:  C.rlim_t(c.MaxData),
		soft_data: C.rlim_t(c.SoftData),
		mark:      C.rlim_t(c.Mark),
	}
	if c.Terminal != nil {
		command.terminal = 1
	}
	child := C.realm_spawn(&command, &vector(c.Argv...)[0], &vector(c.Env...)[0])
	return int(child), command.step, unix.Errno(command.error)
}
