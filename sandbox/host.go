package sandbox

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckKernel refuses a kernel older than 5.14, whose RLIMIT_NPROC counts all of a
// user's processes rather than those of one user namespace.
func CheckKernel() (release string, err error) {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return "", err
	}
	release = unix.ByteSliceToString(name.Release[:])
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major*1000+minor < 5014 {
		return release, fmt.Errorf("the kernel is %s, and Realm needs Linux 5.14 or later", release)
	}
	return release, nil
}

// IdmapFailure is the text in libcontainer's error when a mount cannot be idmapped.
const IdmapFailure = "MOUNT_ATTR_IDMAP"

// IdmapFix is the hint for IdmapFailure.
const IdmapFix = "give the workspace to an ordinary user with chown, or keep it on a file system with idmapped mounts (ext4, XFS, Btrfs)"

// maskedProcFailure is the text in libcontainer's error when the kernel refuses a user
// namespace a new /proc, as it does while mounts hide parts of the existing one.
const maskedProcFailure = `error mounting "proc"`

const maskedProcFix = "if Realm runs in a container, leave that one's /proc unmasked: in a pod, set procMount: Unmasked and hostUsers: false"

// namespaceFailure is the text in libcontainer's error when no user namespace may be made.
const namespaceFailure = "failed to unshare user namespace"

const namespaceFix = "allow user namespaces: on a host, as `realmctl doctor` says; in a container, by its seccomp profile, which in a pod cannot be RuntimeDefault"

// FixFor returns the way round a failed start whose cause lies with the host, or "".
func FixFor(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, IdmapFailure):
		return IdmapFix
	case strings.Contains(text, maskedProcFailure):
		return maskedProcFix
	case strings.Contains(text, namespaceFailure):
		return namespaceFix
	}
	return ""
}
