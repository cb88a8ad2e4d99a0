//go:build !unprivileged

package integration

import (
	"net"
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

func TestPodmanLimitsAndNetwork(t *testing.T) {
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

		// Podman plugs in before create, or with a user namespace after it.
		// Nothing is sent through the interface.
		const links = `echo $(ip -o link show up | cut -d: -f2)`
		for _, flags := range [][]string{{"--network=slirp4netns"}, {"--network=slirp4netns", "--uidmap=0:300000:65536"}} {
			p.Runc().Sh(links, flags...).Prints("lo tap0")
			p.Sh(links, flags...).Prints("lo")
		}
	})
}

// podmanSocket stands in for an engine's socket. Nothing connects to it.
func podmanSocket(r *rig.Rig, dir, name string) string {
	path := r.Mkdir(dir) + "/" + name
	listener, err := net.Listen("unix", path)
	rig.Must(r.T, err)
	r.T.Cleanup(func() { listener.Close() })
	return path
}

func TestPodmanRefusals(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		private := p.Mkdir(p.Home + "/private")
		p.Write(private+"/notes", "mine")
		docker := podmanSocket(p.Rig, p.Base+"/d", "docker.sock")
		podmanSocket(p.Rig, p.Base+"/p/podman", "podman.sock")
		podmanSocket(p.Rig, "a/b/c", "containerd.sock")
		rig.Must(t, os.Symlink(private, p.Path("link")))
		p.Do("volume", "create", "--opt=type=none", "--opt=o=bind", "--opt=device="+private, "disguised").OK()
		shares := func(ns string) string {
			link, err := os.Readlink("/proc/self/ns/" + ns)
			rig.Must(t, err)
			return "test $(readlink /proc/self/ns/" + ns + ") = '" + link + "'"
		}
		for _, c := range []struct{ flag, named, control string }{
			{"--privileged", "--privileged", "grep Seccomp:.0 /proc/self/status"},
			{"--pid=host", "--pid=host", shares("pid")},
			{"--ipc=host", "--ipc=host", shares("ipc")},
			{"--network=host", "--network=host", shares("net")},
			{"--device=/dev/zero:/dev/extra", "--device", "test -c /dev/extra"},
			{"--volume=" + docker + ":/s", "docker.sock\" is a container engine's socket", "test -S /s"},
			{"--volume=" + p.Base + "/p:/s", "podman.sock\" is a container engine's socket", "test -S /s/podman/podman.sock"},
			{"--volume=" + p.Workspace + ":/s", "containerd.sock\" is a container engine's socket", "test -S /s/a/b/c/containerd.sock"},
			{"--volume=" + private + ":/s", "--volume \"" + private + "\": the policy does not grant it", "cat /s/notes"},
			{"--volume=" + p.Path("link") + ":/s", "the policy does not grant it", "cat /s/notes"},
			{"--volume=disguised:/s", "the policy does not grant it", "cat /s/notes"},
			{"--volume=" + private + ":/s:O", "--volume", "cat /s/notes"},
		} {
			p.Sh("echo it $((1+1)) ran", c.flag).Exits(126).Says("Realm refuses", c.named).Omits("it 2 ran")
			if p.IsRoot() || rig.Count(0, 1) == 1 {
				p.Runc().Sh(c.control, c.flag).OK()
			}
		}
		p.AwaitNoContainer()
	})
}

func TestPodmanMasksABoundWorkspace(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		shared := p.Mkdir(p.Home + "/shared")
		p.Write(shared+"/data", "shared\n")
		podmanSocket(p.Rig, shared, "agent.sock")
		p.SetPolicy(map[string]any{"mounts": []any{map[string]any{"source": shared}}})
		p.Host("git init -q").OK()
		p.Write(".env", "TOKEN=secret\n")
		p.Write("app/.aws/credentials", "secret\n")
		// In the image, /work is a link.
		binds := []string{"--volume=" + p.Workspace + ":/work", "--workdir=/work", "--volume=" + shared + ":/shared"}
		const probes = `for probe in 'cat .env' 'cat app/.aws/credentials' 'touch .git/hooks/pre-commit' 'echo >>.git/config' \
			'mv .git moved && mv moved .git' 'touch /shared/new' 'test -S /shared/agent.sock'
		do sh -c "$probe" >/dev/null 2>&1 && printf y || printf n; done`
		p.Sh(probes+"; echo; cat /shared/data; echo made >new; ! ls /.realm/shadow 2>/dev/null", binds...).Prints("nnnnnnn\nshared")
		if p.Read("new") != "made\n" {
			t.Error("the workspace was not written")
		}
		// Binding a part of it hides no name from the rules.
		p.Sh("true", "--volume="+p.Path(".env")+":/e").Exits(126).Says("it is a credential")
		p.Sh("! cat /a/credentials && ! touch /h/new && ls /h >/dev/null", "--volume="+p.Path("app/.aws")+":/a", "--volume="+p.Path(".git/hooks")+":/h").OK()
		p.Runc().Sh(probes, binds...).Prints("yyyyyyy")
	})
}
