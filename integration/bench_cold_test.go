//go:build !unprivileged

package integration

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
)

// BenchmarkColdRun pauses between contenders, so that none meets what the last left to the kernel.
func BenchmarkColdRun(b *testing.B) {
	codex, _ := filepath.Glob(mcpPeer("node_modules/@openai/codex-linux-*/vendor/*"))
	node, err := exec.LookPath("node")
	if err != nil || len(codex) != 1 {
		b.Fatal("the peers are missing: run hack/setup.sh bench")
	}
	eachUser(b, func(r *rig.Rig, who string) {
		// An ordinary user may not be able to read the checkout.
		peers := r.Mkdir(r.Base + "/peers")
		rig.Must(b, exec.Command("cp", "-a", codex[0]+"/.", rig.Repo+"/integration/peers/bench/node_modules", peers).Run())
		r.Mkdir(r.Home + "/.codex")
		p := engine.NewPodman(r, engine.Debian()).Runc()
		idle := p.Detach("--network=none")
		podman := func(name string, args ...string) rig.Contender {
			return rig.Contender{Name: name, Run: func() { p.Do(args...).OK() }}
		}
		// What libcontainer takes by itself: a container with no session, no filter and none of the host's system.
		bundle := r.Mkdir(r.Base + "/bundle")
		r.Host(`cd "$1" && mkdir -p rootfs/bin && cp "$(command -v busybox)" rootfs/bin/true && runc spec $([ "$(id -u)" = 0 ] || echo --rootless) &&
			sed -i 's/"terminal": true/"terminal": false/; s/^\t*"sh"$/"true"/; s/"RLIMIT_NOFILE"/"RLIMIT_CORE"/; s/: 1024/: 0/' config.json && sync`, bundle).OK()
		contenders := []rig.Contender{
			r.Spawn("realmctl run", "realmctl", "run", "--", "true"),
			r.Spawn("codex sandbox", peers+"/bin/codex", "sandbox", "-c", `sandbox_mode="workspace-write"`, "--", "true"),
			podman("podman exec", "exec", idle, "true"),
			podman("podman run", "run", "--rm", "--network=none", engine.Image, "true"),
			r.Spawn("sandbox-runtime", node, peers+"/node_modules/.bin/srt", "true"),
			r.Spawn("runc run, with its example spec", "runc", "--root", bundle+"/state", "run", "--bundle", bundle, filepath.Base(r.Base)+"-runc"),
		}
		for i := range contenders {
			contenders[i].Prepare = func() { time.Sleep(50 * time.Millisecond) }
		}
		took := rig.Race(b, "true in a new sandbox, "+who, 41, contenders...)
		rig.Ratio("Cold run against Codex's sandbox, "+who, took[0], took[1], 0.7)
		rig.Ratio("Cold run against podman run, "+who, took[0], took[3], 1.0/6)
	})
}
