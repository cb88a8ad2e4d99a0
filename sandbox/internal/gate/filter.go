package gate

import (
	"slices"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/bpf"
)

// The ioctls that change a file through a descriptor that is only open for reading.
const (
	setFlags      = unix.FS_IOC_SETFLAGS
	setAttributes = 0x401c5820 // FS_IOC_FSSETXATTR
)

// deniedIoctls change files past Landlock, and no ordinary work needs them.
// Only the type and number are compared, as some come in several sizes.
var deniedIoctls = []uint32{
	// FS_IOC_ENABLE_VERITY, FS_IOC_SET_ENCRYPTION_POLICY, and the two spellings of SETVERSION.
	0x6685, 0x6613, 0x7602, 0x6604,
	// Btrfs makes, freezes and removes folders as subvolumes; so does bcachefs.
	0x9401, 0x940e, 0x940f, 0x9417, 0x9418, 0x941a, 0x943f, 0xbc10, 0xbc11, 0xbc1d, 0xbc1e,
	// FAT_IOCTL_SET_ATTRIBUTES.
	0x7211,
}

// withoutGate are newer spellings of calls that the gate serves: openat2,
// setxattrat, removexattrat and file_setattr, numbered alike on every
// architecture. Programs take ENOSYS as their cue to use the older one.
var withoutGate = []uint32{437, 463, 466, 469}

// writing are the flags with which an open can change something.
const writing = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// Filter returns the program that traps the changing calls and, for a DataLimit,
// new threads. The container's own
// filter has already killed any other architecture, and its refusals win over this.
func Filter(threads bool) []unix.SockFilter {
	const equal, anyOf = unix.BPF_JEQ, unix.BPF_JSET
	// The kernel reads only the low half of these arguments.
	argument := func(n uint32) bpf.Code { return bpf.Code{bpf.Load(bpf.Argument(n))} }
	when := func(test uint16, value uint32, then ...bpf.Code) bpf.Code {
		body := slices.Concat(then...)
		return append(bpf.Code{bpf.Jump(test, value, 0, len(body))}, body...)
	}
	allow, trap := bpf.Return(unix.SECCOMP_RET_ALLOW), bpf.Return(unix.SECCOMP_RET_USER_NOTIF)

	code := bpf.Code{bpf.Load(bpf.Number)}
	add := func(number uint32, then ...bpf.Code) { code = append(code, when(equal, number, then...)...) }
	for _, c := range calls {
		switch {
		case c.flagsAt > 0:
			add(c.number, argument(c.flagsAt), when(anyOf, unix.O_PATH, allow), when(anyOf, writing, trap), allow)
		case c.number == unix.SYS_IOCTL:
			body := []bpf.Code{
				argument(1), when(equal, setFlags, trap), when(equal, setAttributes, trap),
				{bpf.And(0xffff)},
			}
			for _, request := range deniedIoctls {
				body = append(body, when(equal, request, bpf.Fail(unix.EPERM)))
			}
			add(c.number, append(body, allow)...)
		default:
			add(c.number, trap)
		}
	}
	if threads {
		// C libraries and Go block signals around this call, so the trap cannot make it fail with EINTR.
		add(unix.SYS_CLONE, argument(0), when(anyOf, unix.CLONE_THREAD, trap), allow)
	}
	for _, number := range withoutGate {
		add(number, bpf.Fail(unix.ENOSYS))
	}
	// Once the gate's listener is closed the kernel would allow a new one, whose
	// owner could then let a chmod through.
	add(unix.SYS_SECCOMP, argument(1), when(anyOf, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, bpf.Fail(unix.EBUSY)), allow)
	return append(code, allow...)
}
