//go:build !unprivileged

package integration

import (
	"net"
	"os"
	"slices"
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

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
		rig.Must(t, os.Chmod(p.Write(private+"/tini", "mine"), 0o755))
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
			{"--privileged", "--privileged", "grep 'CapEff:.*fffff' /proc/self/status"},
			{"--pid=host", "--pid=host", shares("pid")},
			{"--ipc=host", "--ipc=host", shares("ipc")},
			{"--network=host", "--network=host", shares("net")},
			{"--device=/dev/zero:/dev/extra", "--device", "test -c /dev/extra"},
			{"--volume=" + docker + ":/s", "docker.sock\" is a container engine's socket", "test -S /s"},
			{"--volume=" + p.Base + "/p:/s", "podman.sock\" is a container engine's socket", "test -S /s/podman/podman.sock"},
			{"--volume=" + p.Workspace + ":/s", "containerd.sock\" is a container engine's socket", "test -S /s/a/b/c/containerd.sock"},
			{"--volume=" + private + ":/s", "--volume \"" + private + "\": the policy does not grant it", "cat /s/notes"},
			{"--volume=" + p.Path("link") + ":/s", "the policy does not grant it", "cat /s/notes"},
			{"--volume=" + private + "/tini:/s", "the policy does not grant it", "cat /s"},
			{"--volume=disguised:/s", "the policy does not grant it", "cat /s/notes"},
			{"--volume=" + private + ":/s:O", "--volume", "cat /s/notes"},
		} {
			p.Sh("echo it $((1+1)) ran", c.flag).Exits(126).Says("Realm refuses", c.named).Omits("it 2 ran")
			p.Runc().Sh(c.control, c.flag).OK()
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

func TestPodmanVolumes(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		elsewhere := []string{"--volumepath=" + p.Mkdir(p.Scratch+"/elsewhere"), "--root=" + p.Scratch + "/second", "--runroot=" + p.Scratch + "/second-run"}
		if p.IsV5() {
			elsewhere = append(elsewhere, "--transient-store")
		}
		// The later --root and --runroot count.
		p.Do(append(elsewhere, "run", "--rm", "--volume=/data", "--rootfs", engine.Rootfs(p.Rig), "/bin/touch", "/data/row")...).OK()

		// A volume that binds a host folder is judged as that folder.
		p.Write(".env", "TOKEN=secret\n")
		p.Do("volume", "create", "--opt=type=none", "--opt=o=bind", "--opt=device="+p.Workspace, "granted").OK()
		p.Sh("! cat /w/.env && touch /w/new", "--volume=granted:/w").OK()
		if !p.IsV5() {
			return
		}
		p.Sh("mkdir /v/part", "--volume=plain:/v").OK()
		p.Sh("touch /v/new", "--mount=type=volume,src=plain,dst=/v,subpath=/part").OK()
		p.Write(p.Home+"/private/part/notes", "mine")
		p.Do("volume", "create", "--opt=type=none", "--opt=o=bind", "--opt=device="+p.Home+"/private", "disguised").OK()
		const part = "--mount=type=volume,src=disguised,dst=/v,subpath=/part"
		p.Sh("cat /v/notes", part).Exits(126).Says("/private/part\": the policy does not grant it")
		p.Runc().Sh("cat /v/notes", part).Prints("mine")
	})
}

func TestPodmanRootsWithoutAPlaceForTmp(t *testing.T) {
	podmanAsRoot(t, func(p *engine.Podman) {
		root := engine.Rootfs(p.Rig)
		// Podman's own mount points must be there, as on any runtime.
		p.Host(`cd "$1"; chmod 755 . ..; mkdir dev proc sys w; touch etc/hosts etc/hostname etc/resolv.conf run/.containerenv; ln -s /proc/mounts etc/mtab; rmdir tmp`, root).OK()
		run := func(script string, flags ...string) rig.Result {
			return p.Do(slices.Concat([]string{"run", "--rm"}, flags, []string{"--rootfs", root, "/bin/sh", "-c", script})...)
		}
		p.Write(".env", "TOKEN=secret\n")
		run("touch /tmp/f && ! cat /w/.env", "--uidmap=0:300000:65536", "--volume="+p.Workspace+":/w").OK()
		p.Host(`cd "$1"; rmdir tmp; ln -s /var/tmp tmp`, root).OK()
		run("touch /tmp/f && test -e /var/tmp/f").OK()
		p.Host(`rm "$1/tmp"`, root).OK()
		p.Run(p.Enter("mount", "--bind", "-o", "ro", root, root)).OK()
		run("! test -e /tmp").OK()
	})
}

func TestPodmanSecrets(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		p.Do("secret", "create", "word", p.Write(p.Home+"/word", "given")).OK()
		p.Sh("cat /run/secrets/word; ! touch /run/secrets/new 2>/dev/null", "--secret=word").Prints("given")
	})
}
