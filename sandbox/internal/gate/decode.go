package gate

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// verb is what a call does, whichever system call was used for it.
type verb uint8

const (
	// doNothing is a call that succeeds with no effect, and doLeave one that is left to the kernel.
	doNothing verb = iota
	doLeave
	doOpen
	doTruncate
	doMkdir
	doMknod
	doSymlink
	doLink
	doUnlink
	doRename
	doBind
	doChmod
	doChown
	doTouch
	doSetXattr
	doRemoveXattr
	doIoctl
)

// name is how a call names a file.
type name struct {
	// dir is the caller's descriptor that a relative path starts from, or
	// AT_FDCWD. If unsafePath is empty, it is the file itself.
	dir        int
	unsafePath string
	follow     bool
	// opened is for the forms such as fchmod, which refuse an O_PATH descriptor.
	opened bool
	// errno is set for a second name that could not be read. The kernel reports
	// that only once it has resolved the first.
	errno unix.Errno
}

// request is a call's arguments, copied so that the caller can no longer change them.
type request struct {
	verb     verb
	at, from name
	flags    int
	mode     uint32
	uid, gid uint32
	length   int64
	// text is a link's target or an attribute's name, and data an attribute's value.
	text  string
	data  []byte
	times []unix.Timespec
	// socket is the caller's descriptor, for a bind.
	socket int
}

// memory reads the caller's address space. read may return less than was asked for.
type memory interface {
	read(address uint64, into []byte) (int, unix.Errno)
}

// decoder reads a call's arguments, and keeps only the first error. Each method checks in the
// kernel's order, so that a bad call gets the error that the kernel would give.
type decoder struct {
	memory memory
	buffer *[unix.PathMax]byte
	errno  unix.Errno
}

func (d *decoder) require(ok bool, errno unix.Errno) {
	if !ok {
		d.errno = cmp.Or(d.errno, errno)
	}
}

// text reads a string of less than limit bytes. It goes page by page, since a
// string may end just before one that is not mapped.
func (d *decoder) text(address uint64, limit int, tooLong unix.Errno) string {
	const page = 4096
	for have := 0; have < limit && d.errno == 0; {
		at := address + uint64(have)
		n, _ := d.memory.read(at, d.buffer[have:min(limit, have+int(page-at%page))])
		d.require(n > 0, unix.EFAULT)
		if end := bytes.IndexByte(d.buffer[have:have+n], 0); end >= 0 {
			return string(d.buffer[:have+end])
		}
		have += n
	}
	d.require(false, tooLong)
	return ""
}

func (d *decoder) bytes(address uint64, size int) []byte {
	data := make([]byte, size)
	if size > 0 && d.errno == 0 {
		n, _ := d.memory.read(address, data)
		d.require(n == size, unix.EFAULT)
	}
	return data
}

func (d *decoder) words(address uint64, count int) (words [4]int64) {
	data := d.bytes(address, 8*count)
	for i := range count {
		words[i] = int64(binary.NativeEndian.Uint64(data[8*i:]))
	}
	return words
}

func (d *decoder) path(dir, address uint64) name {
	n := name{dir: int(int32(dir)), unsafePath: d.text(address, unix.PathMax, unix.ENAMETOOLONG)}
	d.require(n.unsafePath != "", unix.ENOENT)
	return n
}

func (d *decoder) secondPath(dir, address uint64) name {
	apart := *d
	n := apart.path(dir, address)
	n.errno = apart.errno
	return n
}

// object is for the calls that take AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
func (d *decoder) object(dir, address, flags uint64) name {
	d.require(uint32(flags)&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) == 0, unix.EINVAL)
	n := name{dir: int(int32(dir)), unsafePath: d.text(address, unix.PathMax, unix.ENAMETOOLONG), follow: flags&unix.AT_SYMLINK_NOFOLLOW == 0}
	d.require(n.unsafePath != "" || flags&unix.AT_EMPTY_PATH != 0, unix.ENOENT)
	return n
}

func held(fd uint64) name { return name{dir: int(int32(fd)), opened: true} }

// permissions returns a mode without its file type. The setuid and setgid bits need no check
// here: the container's filter has already refused those that are not allowed.
func permissions(mode uint64) uint32 { return uint32(mode) & 0o7777 }

const tmpfile = unix.O_TMPFILE &^ unix.O_DIRECTORY

func (d *decoder) open(dir, path, flags, mode uint64) request {
	r := request{verb: doOpen, flags: int(uint32(flags)), mode: permissions(mode)}
	d.require(r.flags&(unix.O_CREAT|unix.O_DIRECTORY) != unix.O_CREAT|unix.O_DIRECTORY, unix.EINVAL)
	d.require(r.flags&tmpfile == 0 || r.flags&unix.O_DIRECTORY != 0 && r.flags&unix.O_ACCMODE != unix.O_RDONLY, unix.EINVAL)
	r.at = d.path(dir, path)
	r.at.follow = r.flags&unix.O_NOFOLLOW == 0 && !exclusive(r.flags)
	return r
}

func (d *decoder) truncate(path, length uint64) request {
	d.require(int64(length) >= 0, unix.EINVAL)
	r := request{verb: doTruncate, at: d.path(here, path), flags: unix.O_WRONLY, length: int64(length)}
	r.at.follow = true
	return r
}

func (d *decoder) mkdir(dir, path, mode uint64) request {
	return request{verb: doMkdir, at: d.path(dir, path), mode: permissions(mode)}
}

// mknod leaves out the device's number. Without privileges the only device that
// can be made is the one numbered 0, and the gate makes none.
func (d *decoder) mknod(dir, path, mode uint64) request {
	kind := cmp.Or(uint32(mode)&unix.S_IFMT, unix.S_IFREG)
	d.require(kind != unix.S_IFDIR, unix.EPERM)
	d.require(kind == unix.S_IFREG || kind == unix.S_IFIFO || kind == unix.S_IFSOCK || kind == unix.S_IFCHR || kind == unix.S_IFBLK, unix.EINVAL)
	return request{verb: doMknod, at: d.path(dir, path), mode: kind | permissions(mode)}
}

func (d *decoder) symlink(target, dir, path uint64) request {
	return request{verb: doSymlink, text: d.path(here, target).unsafePath, at: d.path(dir, path)}
}

func (d *decoder) link(fromDir, from, dir, path, flags uint64) request {
	d.require(uint32(flags)&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) == 0, unix.EINVAL)
	r := request{verb: doLink, from: d.object(fromDir, from, flags&unix.AT_EMPTY_PATH), at: d.secondPath(dir, path)}
	r.from.follow = flags&unix.AT_SYMLINK_FOLLOW != 0
	return r
}

func (d *decoder) unlink(dir, path, flags uint64) request {
	d.require(uint32(flags)&^unix.AT_REMOVEDIR == 0, unix.EINVAL)
	return request{verb: doUnlink, at: d.path(dir, path), flags: int(uint32(flags))}
}

func (d *decoder) rename(fromDir, from, dir, path, flags uint64) request {
	how := int(uint32(flags))
	// RENAME_WHITEOUT would leave a device behind.
	d.require(how == 0 || how == unix.RENAME_NOREPLACE || how == unix.RENAME_EXCHANGE, unix.EINVAL)
	return request{verb: doRename, from: d.path(fromDir, from), at: d.secondPath(dir, path), flags: how}
}

// bind takes on only a unix socket whose address is a path. Any other bind makes no file, and is
// left to the kernel.
func (d *decoder) bind(socket, address, size uint64) request {
	const pathAt = 2
	if size := int32(size); size > pathAt && size <= unix.SizeofSockaddrUnix {
		data := make([]byte, size)
		if n, _ := d.memory.read(address, data); n == len(data) && binary.NativeEndian.Uint16(data) == unix.AF_UNIX && data[pathAt] != 0 {
			path, _, _ := bytes.Cut(data[pathAt:], []byte{0})
			return request{verb: doBind, socket: int(int32(socket)), at: name{dir: unix.AT_FDCWD, unsafePath: string(path)}}
		}
	}
	return request{verb: doLeave}
}

func chmod(at name, mode uint64) request {
	return request{verb: doChmod, at: at, mode: permissions(mode)}
}

func chown(at name, uid, gid uint64) request {
	return request{verb: doChown, at: at, uid: uint32(uid), gid: uint32(gid)}
}

// times reads two timespecs or timevals. unit is the nanoseconds in one unit of their second field: 1 or 1000.
func (d *decoder) times(address uint64, unit int64) []unix.Timespec {
	if address == 0 {
		return nil
	}
	w := d.words(address, 4)
	d.require(unit == 1 || uint64(w[1]) < uint64(1e9/unit) && uint64(w[3]) < uint64(1e9/unit), unix.EINVAL)
	return []unix.Timespec{{Sec: w[0], Nsec: w[1] * unit}, {Sec: w[2], Nsec: w[3] * unit}}
}

func (d *decoder) touch(dir, path uint64, times []unix.Timespec, flags uint64) request {
	switch {
	case times != nil && times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT:
		return request{verb: doNothing}
	case path == 0 && int32(dir) != unix.AT_FDCWD:
		d.require(uint32(flags) == 0, unix.EINVAL)
		return request{verb: doTouch, at: held(dir), times: times}
	}
	return request{verb: doTouch, at: d.object(dir, path, flags), times: times}
}

// byDescriptor stands in place of the flags for fsetxattr and fremovexattr.
const byDescriptor = 1 << 32

// The kernel's XATTR_NAME_MAX and XATTR_SIZE_MAX.
const maxXattrName, maxXattrValue = 255, 64 << 10

func (d *decoder) xattrName(address uint64) string {
	text := d.text(address, maxXattrName+1, unix.ERANGE)
	d.require(text != "", unix.ERANGE)
	return text
}

func (d *decoder) xattrOwner(first, flags uint64) name {
	if flags == byDescriptor {
		return held(first)
	}
	return d.object(here, first, flags)
}

func (d *decoder) setXattr(a *[6]uint64, flags uint64) request {
	d.require(uint32(a[4])&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) == 0, unix.EINVAL)
	r := request{verb: doSetXattr, flags: int(uint32(a[4])), text: d.xattrName(a[1])}
	if d.require(a[3] <= maxXattrValue, unix.E2BIG); d.errno == 0 {
		r.data = d.bytes(a[2], int(a[3]))
	}
	r.at = d.xattrOwner(a[0], flags)
	return r
}

func (d *decoder) removeXattr(a *[6]uint64, flags uint64) request {
	return request{verb: doRemoveXattr, text: d.xattrName(a[1]), at: d.xattrOwner(a[0], flags)}
}

func (d *decoder) ioctl(fd, number, address uint64) request {
	r := request{verb: doIoctl, at: held(fd), flags: int(uint32(number))}
	const foldsCase, fsxattrSize, projectAt = 0x40000000, 28, 12
	switch r.flags {
	case setFlags:
		// Path rules compare names exactly, so a folder that ignores case would let another
		// spelling get past them.
		r.data = d.bytes(address, 4)
		d.require(binary.NativeEndian.Uint32(r.data)&foldsCase == 0, unix.EOPNOTSUPP)
	case setAttributes:
		// Only the host's own user namespace may move a file to another quota.
		r.data = d.bytes(address, fsxattrSize)
		d.require(binary.NativeEndian.Uint32(r.data[projectAt:]) == 0, unix.EINVAL)
	default:
		d.require(false, unix.ENOTTY)
	}
	return r
}
