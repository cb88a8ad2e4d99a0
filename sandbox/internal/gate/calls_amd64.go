package gate

import "golang.org/x/sys/unix"

var olderCalls = []call{
	{unix.SYS_OPEN, 1, func(d *decoder, a *[6]uint64) request { return d.open(here, a[0], a[1], a[2]) }},
	{unix.SYS_CREAT, 0, func(d *decoder, a *[6]uint64) request {
		return d.open(here, a[0], unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, a[1])
	}},
	{unix.SYS_MKDIR, 0, func(d *decoder, a *[6]uint64) request { return d.mkdir(here, a[0], a[1]) }},
	{unix.SYS_MKNOD, 0, func(d *decoder, a *[6]uint64) request { return d.mknod(here, a[0], a[1]) }},
	{unix.SYS_SYMLINK, 0, func(d *decoder, a *[6]uint64) request { return d.symlink(a[0], here, a[1]) }},
	{unix.SYS_LINK, 0, func(d *decoder, a *[6]uint64) request { return d.link(here, a[0], here, a[1], 0) }},
	{unix.SYS_UNLINK, 0, func(d *decoder, a *[6]uint64) request { return d.unlink(here, a[0], 0) }},
	{unix.SYS_RMDIR, 0, func(d *decoder, a *[6]uint64) request { return d.unlink(here, a[0], unix.AT_REMOVEDIR) }},
	{unix.SYS_RENAME, 0, func(d *decoder, a *[6]uint64) request { return d.rename(here, a[0], here, a[1], 0) }},
	{unix.SYS_CHMOD, 0, func(d *decoder, a *[6]uint64) request { return chmod(d.object(here, a[0], 0), a[1]) }},
	{unix.SYS_CHOWN, 0, func(d *decoder, a *[6]uint64) request { return chown(d.object(here, a[0], 0), a[1], a[2]) }},
	{unix.SYS_LCHOWN, 0, func(d *decoder, a *[6]uint64) request {
		return chown(d.object(here, a[0], unix.AT_SYMLINK_NOFOLLOW), a[1], a[2])
	}},
	{unix.SYS_UTIMES, 0, func(d *decoder, a *[6]uint64) request { return d.touch(here, a[0], d.times(a[1], 1000), 0) }},
	{unix.SYS_FUTIMESAT, 0, func(d *decoder, a *[6]uint64) request { return d.touch(a[0], a[1], d.times(a[2], 1000), 0) }},
	{unix.SYS_UTIME, 0, func(d *decoder, a *[6]uint64) request { return d.touch(here, a[0], d.seconds(a[1]), 0) }},
}

// seconds reads a struct utimbuf.
func (d *decoder) seconds(address uint64) []unix.Timespec {
	if address == 0 {
		return nil
	}
	words := d.words(address, 2)
	return []unix.Timespec{{Sec: words[0]}, {Sec: words[1]}}
}
