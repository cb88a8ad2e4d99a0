//go:build !unprivileged

package integration

import (
	"os"
	"strings"
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

// podmanProbes prints one line for each part of the profile.
const podmanProbes = `
try() { name=$1; shift; if "$@" >/dev/null 2>&1; then echo $name=yes; else echo $name=no; fi; }
try capabilities grep -E '^Cap(Eff|Bnd):.*[1-9a-f]' /proc/self/status
try new-privileges grep 'NoNewPrivs:.0' /proc/self/status
try write-root touch /etc/new
try write-hosts sh -c 'echo >>/etc/hosts'
try uncapped-tmp sh -c '! grep " /tmp tmpfs .*size=" /proc/mounts'
try uncapped-run sh -c '! grep " /run tmpfs .*size=" /proc/mounts'
try user-namespace unshare -U true
try setuid sh -c 'touch /tmp/f && chmod u+s /tmp/f'
try kernel-files grep . /proc/key-users /proc/interrupts
`

func podmanWantAll(t *testing.T, got rig.Result, answer string) {
	t.Helper()
	if lines := strings.Count(got.OK().Stdout, "="+answer+"\n"); lines != strings.Count(podmanProbes, "\ntry ") {
		t.Errorf("want %s to each probe: %v", answer, got)
	}
}

func TestPodmanHardening(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		loose := []string{"--cap-add=NET_RAW", "--security-opt=seccomp=unconfined", "--security-opt=unmask=ALL"}
		podmanWantAll(t, p.Runc().Sh(podmanProbes, loose...), "yes")
		podmanWantAll(t, p.Sh(podmanProbes, loose...), "no")

		id := p.Detach("--volume=data:/data", "--tmpfs=/scratch")
		podmanWantAll(t, p.Do("exec", "--privileged", id, "sh", "-c", podmanProbes), "no")
		p.Do("exec", id, "sh", "-ec", "for d in /tmp /run/lock /dev/shm /scratch /data; do echo kept >$d/f; done; hostname -i").OK()
		p.Sh("cat /data/f; id -u", "--volume=data:/data", "--user=1000", "--init", "--init-path="+podmanInit(p)).Prints("kept\n1000")

		// What the caller's own filter denies stays denied.
		filter := p.Write(p.Base+"/seccomp.json", `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}`)
		p.Sh("touch /tmp/f && ! mkdir /tmp/d && ! unshare -U true", "--security-opt=seccomp="+filter).OK()
		if !p.IsRoot() {
			// With no cgroup, rlimits stand in.
			p.Do("exec", id, "sh", "-c", "ulimit -Hu; ulimit -Hd").Prints("512\n1048576")
			p.SetPolicy(map[string]any{"limits": map[string]any{"required": true}})
			p.Sh("true").Fails().Says("limits.required")
		}
	})
}

// podmanInit stands in for the engine's init program, which Debian packages apart.
func podmanInit(p *engine.Podman) string {
	path := p.Write(p.Base+"/catatonit", "#!/bin/sh\nshift\nexec \"$@\"\n")
	rig.Must(p.T, os.Chmod(path, 0o755))
	return path
}

const podmanLimits = `cd /sys/fs/cgroup
if [ -e cgroup.controllers ]; then echo $(cat pids.max memory.max cpu.max); else echo $(cat pids/pids.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us); fi`

func podmanAsRoot(t *testing.T, test func(p *engine.Podman)) {
	for name, binary := range map[string]string{"podman4": engine.Debian(), "podman5": engine.Conda()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(engine.NewPodman(rig.New(t, 0), binary))
		})
	}
}

func TestPodmanLimits(t *testing.T) {
	podmanAsRoot(t, func(p *engine.Podman) {
		p.SetPolicy(map[string]any{"limits": map[string]any{"pids": 100, "memoryBytes": 256 << 20, "cpus": 0.5, "required": true}})
		const policy, low, high = "100 268435456 50000 100000", "50 134217728 25000 100000", "1000 536870912 100000 100000"
		more := []string{"--pids-limit=1000", "--memory=512m", "--cpus=1"}
		p.Runc().Sh(podmanLimits, more...).Prints(high)
		p.Sh(podmanLimits, more...).Prints(policy)
		p.Sh(podmanLimits, "--pids-limit=50", "--memory=128m", "--cpus=0.25").Prints(low)

		id := p.Detach()
		p.Do("exec", id, "sh", "-c", podmanLimits).Prints(policy)
		p.Do("update", "--memory=128m", "--cpus=0.25", id).OK()
		p.Do("exec", id, "sh", "-c", podmanLimits).Prints("100 134217728 25000 100000")
		p.Do("update", "--memory=512m", "--cpus=1", id).OK()
		p.Do("exec", id, "sh", "-c", podmanLimits).Prints(policy)

		// On cgroup v1, the kernel refuses a quota above the pod's.
		pod := p.Pod("--network=none", "--cpus=0.3")
		id = p.Detach(pod)
		p.Do("update", "--cpus=1", id).OK()
		if got := p.Do("exec", id, "sh", "-c", podmanLimits).OK(); !p.Exists("/sys/fs/cgroup/cgroup.controllers") {
			got.Prints("100 268435456 30000 100000")
		}
	})
}

// A hook stands in for whatever would leave a container short of the profile.
func TestPodmanDestroysWhatFailsVerification(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		// It runs in the container's mount namespace, with the root as its folder.
		p.Write(p.Base+"/hooks/loosen.json", `{"version": "1.0.0", "stages": ["createContainer"], "when": {"always": true},
			"hook": {"path": "/bin/busybox", "args": ["busybox", "mount", "-t", "tmpfs", "planted", "srv"]}}`)
		run := []string{"--hooks-dir=" + p.Base + "/hooks", "run", "--volume=" + p.Workspace + ":/w", engine.Image, "sh", "-c", "touch /w/ran /srv/new && grep planted /proc/mounts"}
		p.Do(run...).Exits(126).Says("does not have the profile", "/srv", "writable")
		p.AwaitNoContainer()
		if p.Exists("ran") {
			t.Error("the container's process ran")
		}
		p.Runc().Do(run...).OK().Says("planted /srv")
	})
}
