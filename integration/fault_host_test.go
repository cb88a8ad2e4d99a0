package integration

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
	"realm/spec"
)

// smallStateDisk puts the state folder on a file system of its own.
func smallStateDisk(t *testing.T, r *rig.Rig) string {
	rig.NeedRoot(t)
	disk := r.Mkdir(r.Home + "/.local")
	rig.Must(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=1m,mode=755"))
	t.Cleanup(func() {
		r.Ctl("down")
		rig.Must(t, unix.Unmount(disk, unix.MNT_DETACH))
	})
	rig.Must(t, os.Chown(disk, r.UID, r.GID))
	return disk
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
		rig.Must(t, unix.Mount("", disk, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
		r.Ctl("up").Refused(spec.StateUnusable).Says("read-only file system", "--state-dir")
		r.Ctl("audit").OK().Says("true")
		r.Ctl("run", "--state-dir", r.Base+"/state", "--", "true").OK()
	})
}

func TestDeletedOrReplacedWorkspace(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Dir = r.Home
		in := func(verb string, args ...string) rig.Result {
			return r.Ctl(append([]string{verb, "--workspace", r.Workspace}, args...)...)
		}
		in("exec", "touch", "old").OK()
		rig.Must(t, os.Rename(r.Workspace, r.Workspace+".moved"))
		r.Write("new", "")
		in("exec", "ls").Refused(spec.RealmNotActive).Says("deleted, moved or replaced", "realmctl down")
		in("write", "stray").Fails()
		in("down").OK()
		in("exec", "ls").Prints("new")

		rig.Must(t, os.RemoveAll(r.Workspace))
		in("exec", "true").Refused(spec.RealmNotActive).Says("deleted, moved or replaced")
		in("down").OK()
		in("up").Refused(spec.WorkspaceInvalid)
		r.AwaitNothingLeft()
	})
}

func TestDeletedSocket(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		rig.Must(t, os.Remove(r.State+"/run/"+r.Target().Key()+".sock"))
		r.Ctl("status").Refused(spec.ShimUnreachable).Says("realmctl down")
		r.Inside("true").Refused(spec.ShimUnreachable).Says("realmctl down")
		r.Ctl("down").OK()
		r.AwaitNothingLeft()
		r.Inside("true").OK()
	})
}

func TestNewerClientMeetsOlderShim(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	build := exec.Command("make", "-s", "-C", rig.Repo, "build", "VERSION=0.0.1", "BIN="+r.Base+"/old")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	r.Run(r.Command(r.Base+"/old/realmctl", "up")).OK()
	// An upgrade replaces the files under the running shim.
	rig.Must(t, os.RemoveAll(r.Base+"/old"))
	r.Write(".env", "A=b")
	r.Inside("cat .env").Exits(1)
	r.Ctl("status").OK().Says("0.0.1", "another version", "realmctl down")
	r.Ctl("exec", "--timeout", "100000h", "--", "true").Refused(spec.SchemaInvalid).Says("version 0.0.1", "realmctl down")
	r.Ctl("down").OK()
	r.Ctl("up").OK()
	r.Ctl("status").OK().Omits("another version")
}
