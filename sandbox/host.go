package sandbox

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// CheckKernel holds the line at 5.14, before which RLIMIT_NPROC counted all
// of a user's processes rather than those of one user namespace.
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

// IdmapFailure is how libcontainer's error for an idmap is known.
const IdmapFailure = "MOUNT_ATTR_IDMAP"

// IdmapFix is the way round it.
const IdmapFix = "give the workspace to an ordinary user with chown, or keep it on a file system with idmapped mounts (ext4, XFS, Btrfs)"
