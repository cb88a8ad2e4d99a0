//go:build !unprivileged

package integration

import (
	"math/rand/v2"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
)

const (
	manyFiles = "for d in a b c; do mkdir $d; for f in $(seq 30); do seq $f 400 >$d/$f; done; done; head -c 2000000 /dev/urandom >large"
	wreckage  = "rm -r a; mv b moved; sed -i s/1/one/ c/*; echo over >large; mkdir new; touch new/file"
)

// mountImage mounts a new file system of the given kind at dir, as the user's.
func mountImage(t testing.TB, r *rig.Rig, kind, size, dir string) {
	t.Helper()
	out, err := exec.Command("sh", "-ec", `truncate -s "$1" "$2"; mkfs.$0 -q "$2"; mount -o loop "$2" "$3"; rm "$2"`, kind, size, r.Base+"/image", dir).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	lendMount(t, r, dir)
}

// onReflinks moves the user's home to a file system that has them.
func onReflinks(t testing.TB, r *rig.Rig, size string) {
	t.Helper()
	r.Host(`cd /; mv ~ "$HOME".old; mkdir ~`).OK()
	mountImage(t, r, "xfs", size, r.Home)
	r.Dir = "/"
	r.Host(`cp -a "$HOME".old/. ~`).OK()
	r.Dir = r.Workspace
}

func freeBytes(t testing.TB, dir string) int64 {
	var disk unix.Statfs_t
	rig.Must(t, unix.Statfs(dir, &disk))
	return int64(disk.Bavail) * disk.Bsize
}

func TestStepsShareBlocksByReflink(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		onReflinks(t, r, "400M")
		r.Host("head -c 60000000 /dev/urandom >large; sync -f .").OK()
		before, free := r.Host(fingerprint).Text(), freeBytes(t, r.Home)
		for _, place := range []string{"1", "1000", "9000"} {
			r.Inside(`echo x | dd of=large bs=4096 seek="$1" conv=notrunc`, place).OK()
		}
		r.Host("realmctl checkpoint && realmctl down && sync -f .").OK()
		if used := free - freeBytes(t, r.Home); used > 15<<20 {
			t.Errorf("four versions of 60 MB take %d bytes more than one", used)
		}
		r.Ctl("undo", "--to", "1").OK()
		r.Host(fingerprint).Prints(before)
	})
}

func TestUndoWorksOnAFullStateDisk(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		disk := r.Mkdir(r.Home + "/.local")
		mountImage(t, r, "ext4", "32M", disk)
		r.Host(manyFiles).OK()
		before := r.Host(fingerprint).Text()
		for _, after := range []string{"realmctl status", "realmctl down"} {
			r.Inside(wreckage).OK()
			rig.Eventually(t, "the step is packed", func() bool {
				return r.Host(`rmdir "$1"/checkpoints/*/steps && mkdir $(echo "$1"/checkpoints/*)/steps`, r.State).Code == 0
			})
			r.Host(after+`; for size in 64k 1k; do dd if=/dev/zero of="$1"/filler$size bs=$size conv=fsync; done`, disk).Says("No space left")
			r.Ctl("undo").OK()
			r.Host(fingerprint).Prints(before)
			r.Host(`rm "$1"/filler*`, disk).OK()
			r.Ctl("diff", "0").OK()
		}
	})
}

// newKiller returns what runs realmctl, and kills the shim at a random moment
// within 1.5 times the time that such work takes.
func newKiller(r *rig.Rig, clientToo bool) func(args ...string) {
	random, took := rand.New(rand.NewPCG(12, uint64(r.UID))), map[string]time.Duration{}
	return func(args ...string) {
		r.Ctl("up").OK()
		shim, cmd, began, work := r.Status().ShimPid, r.Command("realmctl", args...), time.Now(), args[0]+args[1]
		rig.Must(r.T, cmd.Start())
		if took[work] == 0 {
			rig.Must(r.T, cmd.Wait())
			took[work] = time.Since(began)
		}
		time.Sleep(time.Duration(random.Int64N(int64(took[work]) * 3 / 2)))
		if rig.Must(r.T, syscall.Kill(shim, syscall.SIGKILL)); clientToo {
			_ = cmd.Process.Kill()
		}
		_ = cmd.Wait()
		// A client that came too late has started another session.
		rig.Eventually(r.T, "the session is dead", func() bool { return r.Ctl("down").Code == 0 && len(r.Processes()) == 0 })
	}
}

func TestStepsAndUndosSurviveAKill(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		// Every round goes back to the first entry, so the full count must not push it out.
		r.SetPolicy(map[string]any{"checkpoints": map[string]any{"keep": 5000}})
		r.Host(manyFiles).OK()
		before, cutShort := r.Host(fingerprint).Text(), newKiller(r, false)
		for range rig.Count(10, 150) {
			cutShort("exec", "--", "sh", "-c", wreckage)
			if r.Host(fingerprint).Text() != before {
				cutShort("undo", "--yes", "--to", "1")
				r.Ctl("undo", "--yes", "--to", "1").OK()
			}
			// What a busy step made in its last moment is not on record, and stays.
			r.Host("rm -rf new c/sed*; rmdir moved; " + fingerprint).Prints(before)
		}
		r.Ctl("diff", "0").OK()
	})
}
