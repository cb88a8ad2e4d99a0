//go:build !unprivileged

package integration

import (
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
	"realm/spec"
)

func TestStoppedContainerIsNeverTheHostsSystem(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		p := engine.NewPodman(r, engine.Debian())
		id := p.Detach(podmanAttached(p, "/work")...)
		r.Inside("cat /etc/image; echo made >made").Prints("from the image")
		r.Ctl("up", "--native").Refused(spec.PolicyDenied).Says("realmctl down")
		r.Ctl("fork", "new", "try").OK()
		stop := func() {
			p.Do("stop", "--time=0", id).OK()
			rig.Eventually(r.T, "the session's end", func() bool { return r.Ctl("ps", "--json").Text() == "[]" })
		}
		stop()
		for _, args := range [][]string{{"exec", "true"}, {"run", "true"}, {"up"}, {"exec", "--fork", "try", "true"}} {
			r.Ctl(args...).Refused(spec.EngineStopped).Says(id[:12], "up --native")
		}
		r.Ctl("history").OK().Says("made")

		// No session of the refusals is left in the engine's way.
		p.Do("start", id).OK()
		r.Inside("cat /etc/image").Prints("from the image")
		stop()

		r.Ctl("up", "--native", "--fork", "try").OK()
		held := startMCPWire(r, r.Command("realmctl", "mcp"))
		held.call("status", nil).has(mcpArgs{"state": "error"}).says("engine")
		r.Ctl("up", "--native").OK()
		r.Inside("test -e /usr/bin/git").OK()
		r.Ctl("down").OK()
		r.Ctl("run", "true").OK()
	})
}

func TestImageSavedByPodman(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	p := engine.NewPodman(r, engine.Debian())
	for _, format := range []string{"docker-archive", "oci-archive", "oci-dir"} {
		p.Do("save", "--quiet", "--format", format, "--output", r.Base+"/"+format, engine.Image).OK()
		r.SetPolicy(map[string]any{"image": r.Base + "/" + format})
		r.Ctl("run", "--", "cat", "/etc/image").Prints("from the image")
		r.Ctl("image", "prune", "--all").OK()
	}
}
