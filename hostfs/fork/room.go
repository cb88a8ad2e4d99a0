package fork

import (
	"os"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// spareBytes is what a fork leaves free, for its session's own records.
const spareBytes = 16 << 20

// checkRoom learns how each job can copy, and refuses a fork that would not fit in dir.
func (c *copier) checkRoom(dir string, jobs []*job, share bool) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return err
	}
	block := int64(fs.Bsize) //nolint:unconvert // Its type differs by architecture.
	// A name takes room in its folder, and an inode in a file system that makes them on demand.
	const perName, perInode = 64, 512
	need, inodes, files := int64(spareBytes), uint64(0), int64(0)
	for _, j := range jobs {
		j.probe(dir)
		j.links = j.links && share && !j.apart
		for e := range j.top.all {
			if need += perName; !e.is(unix.S_IFDIR) {
				files++
			}
			if j.shares(e) {
				continue
			}
			size := min(e.stat.Size+block-1, e.stat.Blocks*512) / block * block
			if need, inodes = need+perInode, inodes+1; !j.clones || !e.is(unix.S_IFREG) {
				need += size
			}
			// The starting point needs the content that git does not have.
			if j.keeps(e) && e.is(unix.S_IFREG) && e.scope.tracked()[e.path] == "" {
				need += size
			}
		}
	}
	c.total.Store(files)
	const hint = "free some space, drop a fork, or pass a --state-dir on the workspace's own file system, where most files can be shared"
	if free := int64(fs.Bavail) * block; need > free {
		return spec.Errorf(spec.StateUnusable, "the fork needs %d MiB, and the state folder's disk has %d MiB free", need>>20, free>>20).WithHint(hint)
	} else if fs.Files > 0 && inodes > fs.Ffree {
		return spec.Errorf(spec.StateUnusable, "the fork needs %d inodes, and the state folder's disk has %d free", inodes, fs.Ffree).WithHint(hint)
	}
	return nil
}

// probe finds out whether files can be reflinked into dir, or hard-linked, which
// works only within one mount and one btrfs subvolume.
func (j *job) probe(dir string) {
	var here, there unix.Statx_t
	if unix.Statx(j.root, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &here) == nil && unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_MNT_ID, &there) == nil {
		j.links = here.Mnt_id == there.Mnt_id && here.Dev_major == there.Dev_major && here.Dev_minor == there.Dev_minor
	}
	for e := range j.top.all {
		if !e.is(unix.S_IFREG) || e.stat.Size == 0 || e.as != nil {
			continue
		}
		from, err := gitFolder{j.root, "."}.Open(e.path)
		if err != nil {
			continue
		}
		defer from.Close()
		if to, err := os.CreateTemp(dir, "probe-"); err == nil {
			j.clones = unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil
			_, _ = to.Close(), os.Remove(to.Name())
		}
		return
	}
}
