//go:build !unprivileged

package integration

import (
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

func TestContainerd(t *testing.T) {
	r := rig.New(t, 0)
	c, rootfs := engine.NewContainerd(r), engine.Rootfs(r)
	run := func(binary, id, script string, flags ...string) rig.Result {
		t.Helper()
		return c.Do(slices.Concat([]string{"run", "--runc-binary", binary, "--cgroup", c.Cgroup + "/" + id}, flags, []string{"--env", "PATH=/bin", "--rootfs", rootfs, id, "sh", "-c", script})...)
	}
	shim := rig.Bin + "/realm-shim"
	const probes = `grep -E 'CapEff|Seccomp:' /proc/self/status | cut -f2; touch /etc/new; exit 5`
	run(shim, "one", probes, "--rm").Exits(5).Says("0000000000000000\n2\n", "Read-only file system")
	run("runc", "control", probes, "--rm").Exits(5).Omits("0000000000000000").Omits("Read-only")
	run(shim, "privileged", "true", "--rm", "--privileged").Fails().Says("Realm refuses --privileged")
	run(shim, "network", "true", "--rm", "--net-host").Fails().Says("Realm refuses --network=host")

	run(shim, "idle", "exec sleep 1000", "--detach").OK()
	c.Do("task", "exec", "--exec-id", "e", "idle", "sh", "-c", probes).Exits(5).Says("0000000000000000\n2\n")
	if listed := c.Do("task", "ps", "idle").OK(); strings.Count(listed.Text(), "\n") != 1 {
		t.Errorf("want a heading and one process: %v", listed)
	}
	c.Do("task", "pause", "idle").OK()
	c.Do("task", "ls").Says("PAUSED")
	c.Do("task", "resume", "idle").OK()
	c.Do("task", "delete", "--force", "idle")
	c.Do("container", "delete", "idle").OK()
	r.Run(c.Enter("realm-shim", "--root", "/run/containerd/runc/default", "list", "--format", "json")).Prints("[]")
}
