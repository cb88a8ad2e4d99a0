//go:build !unprivileged

package integration

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
	"realm/spec"
)

// smallStateDisk puts the state folder on a file system of its own.
func smallStateDisk(t *testing.T, r *rig.Rig) string {
	disk := r.Mkdir(r.Home + "/.local")
	rig.Must(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=1m,mode=755"))
	lendMount(t, r, disk)
	return disk
}

// lendMount makes a new mount the user's, and takes it away when the test ends.
func lendMount(t testing.TB, r *rig.Rig, dir string) {
	t.Cleanup(func() {
		r.EndSessions()
		rig.Must(t, unix.Unmount(dir, unix.MNT_DETACH))
	})
	rig.Must(t, os.Chown(dir, r.UID, r.GID))
}

func TestFullStateDisk(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		disk := smallStateDisk(t, r)
		r.Inside("true").OK()
		r.Host(`cat /dev/zero > "$1"/filler`, disk).Fails()
		// The log's last page has room for a few more lines.
		var result rig.Result
		rig.Eventually(t, "the log is full", func() bool {
			result = r.Ctl("exec", "--", "true")
			return result.Code != 0
		})
		result.Refused(spec.AuditWriteFailed).Says("no space left")
		r.Feed("x", "write", "unrecorded").Refused(spec.AuditWriteFailed)
		r.Ctl("down").OK()
		r.Host(`cat /dev/zero >> "$1"/filler`, disk).Fails()
		r.Ctl("up").Refused(spec.StateUnusable).Says("no space left")

		rig.Must(t, os.Remove(disk+"/filler"))
		r.Inside("test ! -e unrecorded").OK()
		r.Ctl("audit", "verify").OK()
	})
}

func TestReadOnlyStateDisk(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		disk := smallStateDisk(t, r)
		r.Ctl("run", "--", "true").OK()
		// run returns before its shim has closed its files, and until then the kernel refuses this.
		rig.Eventually(t, "the disk is read-only", func() bool {
			return unix.Mount("", disk, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "") == nil
		})
		r.Ctl("up").Refused(spec.StateUnusable).Says("read-only file system", "--state-dir")
		r.Ctl("audit").OK().Says("true")
		r.Ctl("run", "--state-dir", r.Base+"/state", "--", "true").OK()
	})
}
