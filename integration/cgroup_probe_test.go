package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/cgroups"

	"realm/integration/internal/rig"
	"realm/spec"
)

func TestCgroupsAreDroppedOnlyWhereTheHostAllowsNone(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	if !r.IsRoot() {
		// An ordinary user's cgroup comes from systemd.
		r.Env = append(r.Env, "DBUS_SESSION_BUS_ADDRESS=unix:path="+r.Base+"/no-bus")
		r.Ctl("up").OK()
		r.Ctl("status").Says("NOT enforced")
		return
	}
	r.Host(`unshare --mount sh -ec 'for m in $(findmnt -nr -t cgroup,cgroup2 -o target); do mount -o remount,bind,ro $m; done; realmctl up'`).OK()
	r.Ctl("status").Says("NOT enforced: the host allows no cgroup", "read-only file system")
	r.Inside("true").OK()
	r.Ctl("down").OK()
	if !cgroups.IsCgroup2UnifiedMode() {
		belowALowerQuota(t, r)
	}
}

// belowALowerQuota starts a session where cgroup v1 refuses the policy's CPU limit.
func belowALowerQuota(t *testing.T, r *rig.Rig) {
	own, err := cgroups.GetOwnCgroupPath("cpu")
	rig.Must(t, err)
	outer := filepath.Join(own, filepath.Base(r.Base))
	rig.Must(t, os.MkdirAll(outer+"/inner", 0o755))
	defer func() {
		r.Ctl("down")
		rig.Eventually(t, "the test's cgroups are empty", func() bool { return os.Remove(outer+"/inner") == nil })
		rig.Must(t, os.Remove(outer))
	}()
	r.Host(`echo $(( $(cat "$1"/cpu.cfs_period_us) * 3 / 2 )) > "$1"/cpu.cfs_quota_us`, outer).OK()

	// The probe sees the quota, and the session takes what it leaves.
	r.Host(`echo $$ > "$1"/inner/cgroup.procs && realmctl up`, outer).OK()
	if limits := r.Status().Limits; !limits.MemoryBytes.Enforced || !limits.CPUs.Enforced || limits.CPUs.Value != 1.5 {
		t.Errorf("below a quota of 1.5: %+v", limits)
	}
	r.Ctl("down").OK()

	// Here it cannot, and the launch fails with an error about a cgroup.
	r.Host(`echo $$ > "$1"/inner/cgroup.procs && unshare --mount sh -ec 'mount --bind /dev/null "$0"/cpu.cfs_quota_us; realmctl up' "$1"`, outer).
		Refused(spec.SandboxStartFailed).Says("cgroup", "cpu.cfs_quota_us")
}
