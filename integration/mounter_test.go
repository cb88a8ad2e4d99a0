package integration

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
)

// awaitMounter returns the pid of the shim's mounter.
func awaitMounter(r *rig.Rig, shim int) (mounter int) {
	rig.Eventually(r.T, "the mounter runs", func() bool {
		for _, pid := range rig.Descendants(shim) {
			if rig.IsMounter(pid) {
				mounter = pid
			}
		}
		return mounter != 0
	})
	return mounter
}

// savedAndHidden has the host save a credential, which commands must not read.
func savedAndHidden(r *rig.Rig, path string) {
	r.T.Helper()
	r.Write(path, "TOKEN=canary")
	r.Denied(`grep -q canary "$1"`, path)
}

func TestOneMounterServesASessionAndEndsWithIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		shim := r.Status().ShimPid
		first := awaitMounter(r, shim)
		savedAndHidden(r, "a/.env")
		held, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", first))
		for i := range 1200 {
			r.Write(fmt.Sprint("many/.env.", i), "TOKEN=canary")
		}
		r.Denied("grep -rq canary many")
		if now, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", first)); awaitMounter(r, shim) != first || len(now) > len(held) {
			t.Errorf("the mounter was replaced, or went from %d descriptors to %d", len(held), len(now))
		}

		rig.Must(t, syscall.Kill(first, syscall.SIGKILL))
		savedAndHidden(r, "b/.env")
		second := awaitMounter(r, shim)
		rig.Must(t, syscall.Kill(shim, syscall.SIGKILL))
		rig.Eventually(t, "the mounter has ended with the shim", func() bool { return !rig.Alive(second) })
	})
}

func TestAMounterThatHangsIsKilledAndNothingIsUncovered(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(".env", "TOKEN=canary")
		r.Ctl("up").OK()
		shim := r.Status().ShimPid
		stuck := awaitMounter(r, shim)
		rig.Must(t, syscall.Kill(stuck, syscall.SIGSTOP))
		r.Write("a/.env", "TOKEN=canary")
		// The call is refused, or it waits until the next mounter has hidden the file.
		r.Inside("cat a/.env").Fails().Omits("canary")
		if rig.Alive(stuck) {
			t.Error("the call returned while the stuck mounter lived")
		}
		rig.Eventually(t, "the session is active again", func() bool { return r.Status().State == tool.Active })
		savedAndHidden(r, "b/.env")
	})
}
