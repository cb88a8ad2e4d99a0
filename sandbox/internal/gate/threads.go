package gate

import (
	"golang.org/x/sys/unix"
)

// threadBytes is a thread's usual stack of 8 MiB, and the start of its heap.
const threadBytes = 10 << 20

// DataLimit is the RLIMIT_DATA that caps each process where no cgroup caps
// memory. The kernel counts a thread's whole stack in it, though hardly any is
// touched, so a fixed limit would refuse threads long before the process limit.
// The gate raises the soft limit by a stack for each thread that starts.
type DataLimit struct{ Soft, Hard uint64 }

// DataLimitFor gives a process so many bytes, besides the stacks of so many threads.
func DataLimitFor(bytes, threads uint64) DataLimit {
	return DataLimit{Soft: bytes, Hard: bytes + threads*threadBytes}
}

// makeRoom runs before a thread starts. Its stack is mapped by then, so the
// room is for the next one's.
func (w *worker) makeRoom() {
	var now unix.Rlimit
	want, pid := w.Data, w.caller.pid
	// A limit that the command has lowered is its own affair.
	if unix.Prlimit(pid, unix.RLIMIT_DATA, nil, &now) != nil || now.Max != want.Hard || now.Cur < want.Soft {
		return
	}
	threads := field(w.caller.readStatus(), "Threads", 10)
	if soft := min(want.Soft+(threads+1)*threadBytes, now.Max); soft > now.Cur && w.listener.valid(w.call.id) {
		_ = unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: soft, Max: now.Max}, nil)
	}
}
