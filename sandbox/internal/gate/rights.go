package gate

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rights are the commands' ids and capabilities, which a gate thread takes while it acts for a
// command. An ordinary user's shim has just those already. The kernel keeps them per thread, but
// the C library changes every thread's, so the calls here bypass it.
type rights struct {
	privileged bool
	uid, gid   int
	groups     []uint32
	uids, gids idMap
	// shim and caller are the effective capabilities in each role.
	shim, caller [2]unix.CapUserData
}

var capHeader = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}

func rightsOf(pid int) (r rights, err error) {
	proc := "/proc/" + itoa(pid)
	status, err := os.ReadFile(proc + "/status")
	if err != nil {
		return r, err
	}
	r.uid, r.gid = int(field(status, "Uid", 10)), int(field(status, "Gid", 10))
	for group := range strings.FieldsSeq(string(line(status, "Groups"))) {
		id, _ := strconv.ParseUint(group, 10, 32)
		r.groups = append(r.groups, uint32(id))
	}
	// An id map in /proc gives its outer ids as the reader sees them, unless the reader is in
	// that same user namespace. There the ids need no translation.
	theirs, _ := os.Readlink(proc + "/ns/user")
	if ours, _ := os.Readlink("/proc/self/ns/user"); ours == theirs {
		r.uids, r.gids = idMap{{count: 1<<32 - 1}}, idMap{{count: 1<<32 - 1}}
	} else if r.uids, err = readIDMap(proc + "/uid_map"); err == nil {
		r.gids, err = readIDMap(proc + "/gid_map")
	}
	if err != nil {
		return r, err
	}
	if err := unix.Capget(new(capHeader), &r.shim[0]); err != nil {
		return r, err
	}
	// A thread keeps these while it acts for a command. They let it read the command's memory,
	// switch its uid back, take a lease and send a signal, and none overrides a file's permissions.
	const kept = 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_SETUID | 1<<unix.CAP_LEASE | 1<<unix.CAP_KILL
	const overFiles = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID
	r.privileged = r.shim[0].Effective|r.shim[1].Effective != 0
	r.shim[0].Effective, r.shim[1].Effective = r.shim[0].Effective&(kept|overFiles), 0
	r.caller = r.shim
	r.caller[0].Effective &= kept
	if !r.privileged && (r.uid != os.Geteuid() || r.gid != os.Getegid()) {
		return r, fmt.Errorf("commands run as %d:%d, whom this shim cannot act as", r.uid, r.gid)
	}
	return r, nil
}

// restingUmask is a gate thread's umask except while it creates a file for a command. So it
// applies to the files that the arbiter makes.
const restingUmask = 0o077

// adopt prepares a locked thread, which must then never serve anything else.
func (r *rights) adopt() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	unix.Umask(restingUmask)
	if !r.privileged {
		return nil
	}
	if have, err := unix.Getgroups(); err != nil || !slices.EqualFunc(have, r.groups, func(a int, b uint32) bool { return uint32(a) == b }) {
		if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(r.groups)), uintptr(unsafe.Pointer(unsafe.SliceData(r.groups))), 0); errno != 0 {
			return errno
		}
	}
	// setfsgid reports no failure, so the ids are read back below.
	_, _ = unix.SetfsgidRetGid(r.gid)
	if err := unix.Capset(new(capHeader), &r.shim[0]); err != nil {
		return err
	}
	r.asCaller()
	defer r.asShim()
	var now [2]unix.CapUserData
	uid, _ := unix.SetfsuidRetUid(-1)
	gid, _ := unix.SetfsgidRetGid(-1)
	if err := unix.Capget(new(capHeader), &now[0]); err != nil || uid != r.uid || gid != r.gid || now != r.caller {
		return unix.EPERM
	}
	return nil
}

func (r *rights) asCaller() { r.become(r.uid, &r.caller) }
func (r *rights) asShim()   { r.become(0, &r.shim) }

// become switches the thread between the caller's rights and the shim's. Unless commands run as
// uid 0, setting the file system uid is enough: the kernel drops the capabilities over files
// when that uid leaves 0, and raises them when it returns.
func (r *rights) become(uid int, capabilities *[2]unix.CapUserData) {
	switch {
	case !r.privileged:
	case r.uid != 0:
		// setfsuid returns the earlier id even when it fails, so a second call reads the result back.
		_, _, _ = unix.RawSyscall(unix.SYS_SETFSUID, uintptr(uid), 0, 0)
		if now, _, _ := unix.RawSyscall(unix.SYS_SETFSUID, ^uintptr(0), 0, 0); int(now) != uid {
			panic("the write gate cannot change its uid")
		}
	default:
		if err := unix.Capset(new(capHeader), &capabilities[0]); err != nil {
			panic("the write gate cannot change its capabilities: " + err.Error())
		}
	}
}

// idMap turns the ids that commands see into the shim's.
type idMap []struct{ inside, outside, count uint32 }

func readIDMap(path string) (m idMap, err error) {
	text, err := os.ReadFile(path)
	for row := range strings.Lines(string(text)) {
		m = append(m, idMap{{}}...)
		if _, err := fmt.Sscan(row, &m[len(m)-1].inside, &m[len(m)-1].outside, &m[len(m)-1].count); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return m, err
}

// unchanged is the id that asks chown to leave one as it is.
const unchanged = 1<<32 - 1

func (m idMap) outside(id uint32) (uint32, bool) {
	for _, span := range m {
		if id >= span.inside && id-span.inside < span.count {
			return span.outside + id - span.inside, true
		}
	}
	return id, id == unchanged
}
