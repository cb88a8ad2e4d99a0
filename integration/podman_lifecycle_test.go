//go:build !unprivileged

package integration

import (
	"os"
	"strings"
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

func TestPodmanLifecycle(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		for _, p := range []*engine.Podman{p, p.Runc()} {
			podmanForeground(t, p)
			podmanBackground(t, p)
		}
		p.AwaitNoContainer()
	})
}

func podmanForeground(t *testing.T, p *engine.Podman) {
	piped := p.Cmd("run", "--rm", "-i", "--preserve-fds=1", engine.Image, "sh", "-c", "cat; cat <&3; echo err >&2; exit 3")
	extra, err := os.Open(p.Write(p.Base+"/extra", "preserved\n"))
	rig.Must(t, err)
	defer extra.Close()
	piped.Stdin, piped.ExtraFiles = strings.NewReader("piped\n"), []*os.File{extra}
	if got := p.Run(piped).Exits(3); got.Stdout != "piped\npreserved\n" || !strings.HasSuffix(got.Stderr, "err\n") {
		t.Errorf("the streams are wrong: %v", got)
	}
	p.Sh("tty; test -t 0", "-t").Prints("/dev/pts/0")
	p.Do("run", "--rm", engine.Image, "no-such-program").Exits(127).Says("no-such-program")
	p.Do("run", "--rm", engine.Image, "/etc/image").Exits(126)
}

func podmanBackground(t *testing.T, p *engine.Podman) {
	status := func(id string) rig.Result { return p.Do("inspect", "--format={{.State.Status}}", id) }
	id := p.Detach()
	p.Do("exec", "-e", "A=b", "-w", "/etc", id, "sh", "-c", "echo $A $PWD; exit 4").Exits(4).Says("b /etc")
	p.Do("exec", "-t", id, "tty").Prints("/dev/pts/0")
	p.Do("exec", id, "no-such-program").Exits(127)
	p.Do("exec", id, "/etc/image").Exits(126)
	// Podman itself declines to pause a rootless container that has no cgroup.
	if p.IsRoot() {
		p.Do("pause", id).OK()
		status(id).Prints("paused")
		p.Do("unpause", id).OK()
	}
	p.Do("restart", id).OK()
	p.AwaitLog(id, "ready\nready")
	p.Do("stop", id).OK()
	p.Do("wait", id).Prints("7")
	p.Do("start", id).OK()
	p.Do("kill", id).OK()
	p.Do("wait", id).Prints("137")
	p.Do("start", id).OK()
	status(id).Prints("running")
	p.Do("rm", "--force", "--time=0", id).OK()
}

func TestPodmanBuild(t *testing.T) {
	podmanAsRoot(t, func(p *engine.Podman) {
		p.Write("Containerfile", "FROM "+engine.Image+"\nRUN echo made >/made\n")
		build := []string{"build", "--quiet", "--network=none", "--pull=never", "--tag=localhost/built", "."}
		p.Do(build...).Fails().Says("Realm refuses a build", "podman --runtime runc build")
		p.Runc().Do(build...).OK()
		p.Do("run", "--rm", "localhost/built", "cat", "/made").Prints("made")
	})
}

func TestPodmanDropIn(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		p := engine.NewPodman(r, engine.Debian())
		ctl := func(args ...string) rig.Result { return r.Run(p.Enter(append([]string{"realmctl"}, args...)...)) }
		// The user's settings stand: the default runtime, and their ulimit.
		r.Run(p.Enter(engine.Debian(), "--root", p.Scratch+"/store", "--runroot", p.Scratch+"/run", "info", "--format={{.Host.OCIRuntime.Name}}")).Prints("runc")
		p.Sh("ulimit -n").Prints("1024")
		ctl("doctor").Says("`podman --runtime realm` runs " + rig.Bin + "/realm-shim")

		dropIn := r.Home + "/.config/containers/containers.conf.d/50-realm.conf"
		if r.IsRoot() {
			dropIn = p.Seen("/etc/containers/containers.conf.d/50-realm.conf")
		}
		if info, err := os.Stat(dropIn); err != nil || info.Mode().Perm() != 0o644 {
			t.Fatalf("other users' Podman must be able to read the drop-in: %v, %v", info, err)
		}
		r.Write(dropIn, strings.ReplaceAll(r.Read(dropIn), "realm-shim", "moved"))
		ctl("doctor").Exits(1).Says("/moved, which does not run", "realmctl host install podman")
		ctl("host", "install", "podman").OK()

		// Another policy is named by a runtime flag, as the installer advises.
		other := r.Write(r.Home+"/other.json", `{"limits": {"memoryBytes": 268435456}}`)
		ctl("host", "install", "podman", "--policy", other).OK().Says("--runtime-flag 'policy=" + other + "'")
		p.Sh("grep ' /tmp ' /proc/mounts", "--runtime-flag", "policy="+other).OK().Says("size=131072k")

		ctl("host", "uninstall", "podman").OK()
		p.Sh("true").Fails()
		p.Runc().Sh("true").OK()
	})
}
