package gate

import (
	"golang.org/x/sys/unix"
)

// call is a system call that can change a file, and how to decode its arguments.
type call struct {
	number uint32
	// flagsAt is, for an open, the index of the flags argument, which the filter tests.
	flagsAt uint32
	decode  func(d *decoder, a *[6]uint64) request
}

const here = uint64(1<<64 + unix.AT_FDCWD)

// calls lists the trapped calls that every architecture has, and then this architecture's older forms.
var calls = append([]call{
	{unix.SYS_OPENAT, 2, func(d *decoder, a *[6]uint64) request { return d.open(a[0], a[1], a[2], a[3]) }},
	{unix.SYS_IOCTL, 0, func(d *decoder, a *[6]uint64) request { return d.ioctl(a[0], a[1], a[2]) }},
	{unix.SYS_MKDIRAT, 0, func(d *decoder, a *[6]uint64) request { return d.mkdir(a[0], a[1], a[2]) }},
	{unix.SYS_MKNODAT, 0, func(d *decoder, a *[6]uint64) request { return d.mknod(a[0], a[1], a[2]) }},
	{unix.SYS_SYMLINKAT, 0, func(d *decoder, a *[6]uint64) request { return d.symlink(a[0], a[1], a[2]) }},
	{unix.SYS_LINKAT, 0, func(d *decoder, a *[6]uint64) request { return d.link(a[0], a[1], a[2], a[3], a[4]) }},
	{unix.SYS_UNLINKAT, 0, func(d *decoder, a *[6]uint64) request { return d.unlink(a[0], a[1], a[2]) }},
	{unix.SYS_RENAMEAT, 0, func(d *decoder, a *[6]uint64) request { return d.rename(a[0], a[1], a[2], a[3], 0) }},
	{unix.SYS_RENAMEAT2, 0, func(d *decoder, a *[6]uint64) request { return d.rename(a[0], a[1], a[2], a[3], a[4]) }},
	{unix.SYS_TRUNCATE, 0, func(d *decoder, a *[6]uint64) request { return d.truncate(a[0], a[1]) }},
	{unix.SYS_BIND, 0, func(d *decoder, a *[6]uint64) request { return d.bind(a[0], a[1], a[2]) }},

	{unix.SYS_FCHMOD, 0, func(_ *decoder, a *[6]uint64) request { return chmod(held(a[0]), a[1]) }},
	{unix.SYS_FCHMODAT, 0, func(d *decoder, a *[6]uint64) request { return chmod(d.object(a[0], a[1], 0), a[2]) }},
	{unix.SYS_FCHMODAT2, 0, func(d *decoder, a *[6]uint64) request { return chmod(d.object(a[0], a[1], a[3]), a[2]) }},
	{unix.SYS_FCHOWN, 0, func(_ *decoder, a *[6]uint64) request { return chown(held(a[0]), a[1], a[2]) }},
	{unix.SYS_FCHOWNAT, 0, func(d *decoder, a *[6]uint64) request { return chown(d.object(a[0], a[1], a[4]), a[2], a[3]) }},
	{unix.SYS_UTIMENSAT, 0, func(d *decoder, a *[6]uint64) request { return d.touch(a[0], a[1], d.times(a[2], 1), a[3]) }},

	{unix.SYS_SETXATTR, 0, func(d *decoder, a *[6]uint64) request { return d.setXattr(a, 0) }},
	{unix.SYS_LSETXATTR, 0, func(d *decoder, a *[6]uint64) request { return d.setXattr(a, unix.AT_SYMLINK_NOFOLLOW) }},
	{unix.SYS_FSETXATTR, 0, func(d *decoder, a *[6]uint64) request { return d.setXattr(a, byDescriptor) }},
	{unix.SYS_REMOVEXATTR, 0, func(d *decoder, a *[6]uint64) request { return d.removeXattr(a, 0) }},
	{unix.SYS_LREMOVEXATTR, 0, func(d *decoder, a *[6]uint64) request { return d.removeXattr(a, unix.AT_SYMLINK_NOFOLLOW) }},
	{unix.SYS_FREMOVEXATTR, 0, func(d *decoder, a *[6]uint64) request { return d.removeXattr(a, byDescriptor) }},
}, olderCalls...)

// decode reads a call's arguments from memory. It returns the error that the
// kernel would give before it looks at any file.
func decode(number int32, args *[6]uint64, memory memory, buffer *[unix.PathMax]byte) (request, unix.Errno) {
	for i := range calls {
		if calls[i].number == uint32(number) {
			d := decoder{memory: memory, buffer: buffer}
			r := calls[i].decode(&d, args)
			return r, d.errno
		}
	}
	return request{}, unix.ENOSYS
}
