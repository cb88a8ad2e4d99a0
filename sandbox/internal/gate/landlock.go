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

// Ruleset returns the Landlock rules that must be applied together with Filter. They stop a call
// that the gate leaves to the kernel from changing the workspace.
func (g *Gate) Ruleset() (int, error) {
	handled := unix.LandlockRulesetAttr{Handled_access_fs: changes}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled.Handled_access_fs), 0)
	if errno != 0 {
		return -1, errno
	}
	rules := int(fd)
	errs := []error{g.grant(rules, "/proc", unix.LANDLOCK_ACCESS_FS_WRITE_FILE)}
	for _, dir := range g.Granted {
		errs = append(errs, g.grant(rules, dir, changes))
	}
	// Grant each device by itself, since a grant on /dev would pass down to a workspace in /dev/shm.
	devices, err := os.ReadDir(fmt.Sprintf("/proc/self/fd/%d/dev", g.root))
	for _, d := range devices {
		// Do not look for the device type: each device is bound over a regular file, and a
		// listing gives that file's type.
		if d.Type()&(fs.ModeSymlink|fs.ModeDir) == 0 || d.Name() == "pts" {
			errs = append(errs, g.grant(rules, "/dev/"+d.Name(), unix.LANDLOCK_ACCESS_FS_WRITE_FILE))
		}
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		unix.Close(rules)
		return -1, err
	}
	return rules, nil
}

// grant follows no link: an image could lead /run to a folder above the workspace.
func (g *Gate) grant(rules int, path string, access uint64) error {
	fd, err := unix.Openat2(g.root, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(rules), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return &fs.PathError{Op: "grant", Path: path, Err: errno}
	}
	return nil
}
