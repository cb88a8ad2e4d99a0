// Package rename moves files on any file system.
package rename

import (
	"errors"

	"golang.org/x/sys/unix"
)

// NoReplace fails with EEXIST if the new name is taken. NFS and some FUSE file
// systems refuse every flag, so there the check comes a moment before the move.
func NoReplace(fromDir int, from string, toDir int, to string) error {
	err := unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	var st unix.Stat_t
	if unix.Fstatat(toDir, to, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return unix.EEXIST
	}
	return unix.Renameat(fromDir, from, toDir, to)
}
