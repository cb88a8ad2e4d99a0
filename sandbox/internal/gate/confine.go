package gate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// changes are the rights that Landlock withholds. Truncating is left out, since
// Landlock has it only from Linux 6.2: no call that could truncate without
// write access is ever left to the kernel.
const changes = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
	unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG |
	unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK |
	unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_REFER

// Supported says why this kernel cannot have the gate, if it cannot.
func Supported() error {
	switch version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); {
	case errno == unix.EOPNOTSUPP:
		return errors.New("the kernel was started without Landlock; add landlock to its lsm= option")
	case errno != 0:
		return fmt.Errorf("the kernel has no Landlock, or an outer sandbox denies it (%w)", errno)
	case version < 2:
		// The first version denies every rename from one folder to another.
		return errors.New("the kernel's Landlock is too old; the gate needs Linux 5.19 or later")
	}
	return nil
}

// ErrHalfConfined means that the thread has the filter and no listener. Every
// changing call that it makes fails.
var ErrHalfConfined = errors.New("cannot apply Landlock")

// Confine puts the calling thread, and all that it starts, behind the gate, and
// returns the listener. The thread must be locked and have no-new-privileges.
// After any error but ErrHalfConfined it is as it was.
func Confine(granted []string, threads bool) (listener int, err error) {
	rules, err := ruleset(granted)
	if err != nil {
		return -1, fmt.Errorf("make the Landlock rules: %w", err)
	}
	defer unix.Close(rules)
	// The listener first: it is the one that a host is likely to refuse.
	if listener, err = listen(threads); errors.Is(err, unix.EBUSY) {
		return -1, errors.New("something around Realm has a seccomp listener already, as WSL's mirrored networking and some container hosts do")
	} else if err != nil {
		return -1, fmt.Errorf("make a seccomp listener: %w", err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(rules), 0, 0); errno != 0 {
		unix.Close(listener)
		return -1, fmt.Errorf("%w: %w", ErrHalfConfined, errno)
	}
	return listener, nil
}

func ruleset(granted []string) (int, error) {
	handled := unix.LandlockRulesetAttr{Handled_access_fs: changes}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled.Handled_access_fs), 0)
	if errno != 0 {
		return -1, errno
	}
	rules := int(fd)
	errs := []error{grant(rules, "/proc", unix.LANDLOCK_ACCESS_FS_WRITE_FILE)}
	for _, dir := range granted {
		errs = append(errs, grant(rules, dir, changes))
	}
	// One by one, since a grant on /dev would pass down to a workspace in /dev/shm.
	devices, err := os.ReadDir("/dev")
	for _, d := range devices {
		// A device is bound over a regular file, which is the type that a listing gives.
		if d.Type()&(fs.ModeSymlink|fs.ModeDir) == 0 || d.Name() == "pts" {
			errs = append(errs, grant(rules, "/dev/"+d.Name(), unix.LANDLOCK_ACCESS_FS_WRITE_FILE))
		}
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		unix.Close(rules)
		return -1, err
	}
	return rules, nil
}

// grant follows no link: an image could lead /run to a folder above the workspace.
func grant(rules int, path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT == unix.S_IFLNK {
		return err
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(rules), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return &fs.PathError{Op: "grant", Path: path, Err: errno}
	}
	return nil
}

// restartBeforeReceive has the kernel repeat a call that a signal interrupts
// before it is received, where it would otherwise fail with EINTR.
const restartBeforeReceive = 64

func listen(threads bool) (int, error) {
	code := filter(threads)
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	// Once a call is received only SIGKILL may end its wait: the gate may have
	// made the change by then, and a repeated call would make it twice.
	const needed = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, needed|restartBeforeReceive, uintptr(unsafe.Pointer(&program)))
	if errno == unix.EINVAL {
		fd, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, needed, uintptr(unsafe.Pointer(&program)))
	}
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
