package gate

import (
	"golang.org/x/sys/unix"
)

// threadBytes is a thread's usual stack of 8 MiB, and the start of its heap.
const threadBytes = 10 << 20

// DataLimit is the RLIMIT_DATA that caps each process where no cgroup caps
// memory. The kernel counts a thread's whole stack in it, though hardly any is
// touched, so a fixed limit would refuse threads long before the process limit.
// The gate raises the soft limit as threads start.
type DataLimit struct{ Soft, Hard uint64 }

// DataLimitFor returns the limit for a process that may use bytes of memory, plus a stack for each of threads.
func DataLimitFor(bytes, threads uint64) DataLimit {
	return DataLimit{Soft: bytes, Hard: bytes + threads*threadBytes}
}

// softFor returns the soft limit for a process with this many threads. It stays at Soft for a
// few threads, and then rises in large steps. Small steps would harm children, which inherit the
// limit: just above a round number, Bun's allocator reserves a whole GiB and then aborts for want of more.
func (l DataLimit) softFor(threads uint64) uint64 {
	const stride = 64
	if threads*threadBytes <= l.Soft/4 {
		return l.Soft
	}
	return min(l.Soft+(threads/stride+1)*stride*threadBytes, l.Hard)
}

// makeRoom raises the caller's soft RLIMIT_DATA when it starts a thread. That thread's stack is
// already mapped, so the added room is for the next thread's.
func (w *worker) makeRoom() {
	var now unix.Rlimit
	want, pid := w.Data, w.caller.pid
	// Leave the limit alone if the command has lowered it.
	if unix.Prlimit(pid, unix.RLIMIT_DATA, nil, &now) != nil || now.Max != want.Hard || now.Cur < want.Soft {
		return
	}
	if soft := want.softFor(field(w.caller.readStatus(), "Threads", 10) + 1); soft > now.Cur && w.listener.valid(w.call.id) {
		_ = unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: soft, Max: now.Max}, nil)
	}
}
