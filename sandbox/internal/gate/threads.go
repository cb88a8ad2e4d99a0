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

// DataLimitFor gives a process so many bytes, besides the stacks of so many threads.
func DataLimitFor(bytes, threads uint64) DataLimit {
	return DataLimit{Soft: bytes, Hard: bytes + threads*threadBytes}
}

// softFor leaves the limit alone for a few threads, and then raises it in long
// strides. Children inherit it, and one just above a round number lets Bun's
// allocator reserve a whole GiB and then abort for want of more.
func (l DataLimit) softFor(threads uint64) uint64 {
	const stride = 64
	if threads*threadBytes <= l.Soft/4 {
		return l.Soft
	}
	return min(l.Soft+(threads/stride+1)*stride*threadBytes, l.Hard)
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
	if soft := want.softFor(field(w.caller.readStatus(), "Threads", 10) + 1); soft > now.Cur && w.listener.valid(w.call.id) {
		_ = unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: soft, Max: now.Max}, nil)
	}
}
