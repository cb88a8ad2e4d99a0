//go:build !unprivileged

package integration

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func podmanAttached(p *engine.Podman, target string) []string {
	return []string{"--volume=" + p.Workspace + ":" + target, "--annotation=realm.workspace=" + p.Workspace}
}

func podmanServer(t *testing.T) (url string, port int) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") }))
	t.Cleanup(server.Close)
	return server.URL, server.Listener.Addr().(*net.TCPAddr).Port
}

func TestPodmanAttachedSession(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		allowed, port := podmanServer(t)
		other, _ := podmanServer(t)
		p.SetPolicy(map[string]any{"egressAllow": []any{map[string]any{"host": "127.0.0.1", "port": port}}})
		p.Host("git init -q").OK()
		p.Write(".env", "TOKEN=secret\n")
		p.Sh("true", podmanAttached(p, "/work:ro")...).Exits(126).Says("bound read-only")
		id := p.Detach(append(podmanAttached(p, "/work"), "--env=FROM_ENGINE=yes", "--memory=512m")...)

		first := p.Status()
		if first.State != tool.Active || first.ContainerID != id || first.Limits.MemoryBytes.Enforced != p.IsRoot() {
			t.Fatalf("want an active session on %s: %+v", id, first)
		}
		if memory := first.Limits.MemoryBytes; memory.Enforced && memory.Value != 512<<20 {
			t.Errorf("want the engine's lower limit: %+v", memory)
		}
		p.Ctl("ps").OK().Says(p.Workspace)
		p.Feed("from the host\n", "write", "note").OK()
		p.Inside(`cat /etc/image note; echo $PWD $FROM_ENGINE; echo inside >reply`).Prints("from the image\nfrom the host\n/srv/project yes")
		p.Ctl("read", "reply").Prints("inside")
		p.Ctl("read", "/srv/project/reply").Prints("inside")
		p.Ctl("read", "/srv/project/../../etc/passwd").Refused(spec.PathEscape)
		podmanWantAll(t, p.Inside(podmanProbes), "no")
		p.Ctl("read", ".env").Refused(spec.CredentialPathDenied)
		startMCPWire(p.Rig, p.Command("realmctl", "mcp")).call("exec", mcpArgs{"argv": []string{"cat", "/etc/image"}, "cwd": "/srv/project"}).says("from the image")

		// Masks stay current, for the engine's processes too, and quarantine works.
		p.Write("sub/.env", "TOKEN=late\n")
		p.Inside("cat .env sub/.env").Fails().Omits("TOKEN")
		p.Do("exec", id, "cat", "/work/sub/.env").Fails().Omits("TOKEN")
		p.Inside("echo planted >.envrc").OK()
		if p.Exists(".envrc") {
			t.Error("a new protected file was not quarantined")
		}

		// Busybox's wget sends even a loopback address to the proxy.
		p.Inside(`wget -qO- "$1"`, allowed).Prints("served")
		p.Do("exec", id, "wget", "-qO-", allowed).Prints("served")
		p.Inside(`wget -qO- "$1"`, other).Fails().Says("403")
		p.Host(`busybox wget -qO- "$1"`, other).Prints("served")
		p.Ctl("audit").OK().Says("exec", "write", "egress", "EGRESS_DENIED")

		p.Sh("true", podmanAttached(p, "/work")...).Exits(126).Says("already has a session")

		// The supervisor is not the first process here, so it can be killed.
		p.Inside("kill -9 $PPID; sleep 1000").Refused(spec.SandboxLost)
		rig.Eventually(t, "the session is in error", func() bool { return p.Status().State == tool.Error })
		p.Ctl("retry").OK()
		p.Inside("cat /etc/image").OK()

		p.Do("restart", id).OK()
		if again := p.Status(); again.State != tool.Active || again.SessionID == first.SessionID || rig.Alive(first.ShimPid) {
			t.Errorf("want a new session after a restart: %+v", again)
		}
		p.AwaitLog(id, "ready\nready")
		p.Ctl("down").OK()
		p.Do("wait", id).Prints("7")
		p.Do("rm", id).OK()
		p.AwaitNoContainer()
		p.AwaitNothingLeft()
	})
}

func TestPodmanSessionEndsWithItsContainer(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		url, port := podmanServer(t)
		p.SetPolicy(map[string]any{"idleTimeoutMs": 1, "egressAllow": []any{map[string]any{"host": "127.0.0.1", "port": port}}})
		p.Write(".env", "TOKEN=secret\n")
		flags := podmanAttached(p, p.Workspace)
		// The two ways to be the workspace's owner inside.
		if p.IsRoot() {
			rig.Must(t, os.Chown(p.Workspace, rig.OrdinaryID, rig.OrdinaryID))
			flags = append(flags, fmt.Sprintf("--user=%d", rig.OrdinaryID))
		} else {
			flags = append(flags, "--userns=keep-id")
		}
		p.Sh("wget -qO- "+url+"; cat "+p.Path(".env")+"; exit 3", flags...).Exits(3).Says("served").Omits("TOKEN")
		p.AwaitNothingLeft()

		id := p.Detach(flags...)
		p.Inside("touch new && id -u && pwd").Prints(fmt.Sprintf("%d\n%s", rig.OrdinaryID, p.Workspace))
		p.Do("kill", id).OK()
		p.AwaitNothingLeft()

		// A killed shim leaves the container its profile and masks, and no way out.
		p.Do("start", id).OK()
		rig.Must(t, syscall.Kill(p.Status().ShimPid, syscall.SIGKILL))
		p.Do("exec", id, "sh", "-c", "! cat "+p.Path(".env")+" && ! wget -qO- "+url).OK()
		p.Do("rm", "--force", "--time=0", id).OK()

		p.Sh("true", flags[1]).Exits(126).Says("is not bound", "--volume")
		p.Sh("true", strings.Replace(flags[1], "/project", "/other", 1)).Exits(126).Says("workspaceRoots")
		p.AwaitNoContainer()
	})
}

func TestPodmanSessionHome(t *testing.T) {
	podmanAsRoot(t, func(p *engine.Podman) {
		rig.Must(p.T, os.Chown(p.Workspace, 1234, 1234))
		for home, flagSets := range map[string][][]string{
			"/tmp":  {{"--user=1234"}, {"--user=1234", "--workdir=/etc"}},
			"/data": {{"--user=1234", "--env=HOME=/data", "--volume=/data"}},
			// The image's own home for its user has their settings.
			"/srv": {{"--env=HOME=/srv"}},
		} {
			for _, flags := range flagSets {
				id := p.Detach(append(flags, podmanAttached(p, "/work")...)...)
				if p.Inside("echo $HOME").Prints(home); home != "/srv" {
					p.Inside("touch ~/.history").OK()
				}
				p.Do("rm", "--force", "--time=0", id).OK()
			}
		}
	})
}
