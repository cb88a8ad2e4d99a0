package gate

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"realm/spec/change"
)

const accessACL, defaultACL = "system.posix_acl_access", "system.posix_acl_default"

// setAttribute serves the calls that change a mode, owner, time, flag or extended attribute.
// Landlock does not check these, so none is left to the kernel, even outside the workspace: by
// the time the kernel ran the call, its path or descriptor could lead to another file.
func (w *worker) setAttribute(r *request) unix.Errno {
	s, errno := w.attributed(r)
	if errno != 0 {
		return errno
	}
	c := &change.Change{Op: change.Annotate, At: s.place(), Mode: r.mode}
	switch {
	case r.verb == doChmod && s.is(unix.S_IFLNK):
		return unix.EOPNOTSUPP
	case r.verb == doChmod, r.text == accessACL:
		c.Op = change.Chmod
	case r.verb == doTouch:
		c.Op = change.Touch
	}
	errno = w.permitted(s.guarded(), c, func(*change.Stage) unix.Errno { return w.apply(r, s.fd) })
	if errno == again && r.at.unsafePath == "" && !s.nameless {
		// The ruling may replace a hard-linked file with a copy, to leave its other names
		// unchanged. The descriptor would still lead to the original, so retry by path.
		r.at = name{dir: unix.AT_FDCWD, unsafePath: s.inside}
	}
	return errno
}

// attributed resolves and locks the file whose attribute a request sets. It locks by folder and
// entry where it can, since the kernel gives no path for a descriptor that is deeper than PATH_MAX.
func (w *worker) attributed(r *request) (s spot, errno unix.Errno) {
	k := &walk{worker: w}
	if r.at.unsafePath == "" {
		s, errno = w.file(r.at)
	} else if s, errno = k.start(r.at); errno == 0 && (r.at.follow || s.slash) {
		s, errno = k.follow(s)
	} else if errno == 0 && s.entry == "" {
		return s, unix.EPERM
	}
	if errno == 0 && (s.dots() || s.entry == "") {
		s.fd, errno = k.step(s)
		s.entry = ""
	}
	if errno != 0 {
		return s, errno
	}
	if r.at.opened {
		if flags, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0); flags&unix.O_PATH != 0 {
			return s, unix.EBADF
		}
	}
	if s.entry == "" {
		s.fd = w.unstaged(s.fd, r)
	}
	if errno = w.lock(false, &s); errno != 0 || s.entry == "" {
		return s, errno
	}
	if s.is(unix.S_IFLNK) && (r.at.follow || s.slash) {
		// The entry became a link after it was resolved, so start over.
		return s, alone
	}
	s.fd, errno = k.step(s)
	return s, errno
}

// apply makes the change on fd. For calls that take no O_PATH descriptor it uses
// /proc/self/fd/N, which leads to exactly that file: if the file is a symbolic link, the kernel
// does not follow it.
func (w *worker) apply(r *request, fd int) unix.Errno {
	switch r.verb {
	case doChmod:
		return errnoOf(unix.Fchmodat(w.own, itoa(fd), r.mode, 0))
	case doTouch:
		return errnoOf(unix.UtimesNanoAt(fd, "", r.times, unix.AT_EMPTY_PATH))
	case doChown:
		uid, knownUser := w.rights.uids.outside(r.uid)
		gid, knownGroup := w.rights.gids.outside(r.gid)
		if !knownUser || !knownGroup {
			return unix.EINVAL
		}
		return errnoOf(unix.Fchownat(fd, "", int(int32(uid)), int(int32(gid)), unix.AT_EMPTY_PATH))
	case doRemoveXattr:
		return errnoOf(unix.Removexattr("/proc/self/fd/"+itoa(fd), r.text))
	case doSetXattr:
		value, known := r.data, true
		if r.text == accessACL || r.text == defaultACL {
			value, known = w.rights.translateACL(value)
		}
		if !known {
			return unix.EINVAL
		}
		return errnoOf(unix.Setxattr("/proc/self/fd/"+itoa(fd), r.text, value, r.flags))
	}
	// Only regular files and folders have flags. On a device the ioctl would go to its driver,
	// which might read more of the argument than the gate copied.
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG && st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return unix.ENOTTY
	}
	var argument [32]byte
	copy(argument[:], r.data)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(r.flags), uintptr(unsafe.Pointer(&argument)))
	return errno
}

// translateACL turns the container's ids in an ACL into the shim's, since the kernel reads them
// in the writer's user namespace. The format is a version and then entries of a tag, permissions and an id.
func (r *rights) translateACL(value []byte) (_ []byte, known bool) {
	const header, size, idAt, namedUser, namedGroup = 4, 8, 4, 2, 8
	value = slices.Clone(value)
	for at := header; at+size <= len(value); at += size {
		ids := r.uids
		if tag := binary.LittleEndian.Uint16(value[at:]); tag == namedGroup {
			ids = r.gids
		} else if tag != namedUser {
			continue
		}
		id, known := ids.outside(binary.LittleEndian.Uint32(value[at+idAt:]))
		if !known {
			return nil, false
		}
		binary.LittleEndian.PutUint32(value[at+idAt:], id)
	}
	return value, true
}
