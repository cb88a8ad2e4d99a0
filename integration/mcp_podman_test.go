//go:build !unprivileged

package integration

import (
	"testing"

	"realm/integration/internal/engine"
	"realm/integration/internal/rig"
	"realm/spec"
)

func TestMCPRetryDoesNotLeaveAnEnginesContainer(t *testing.T) {
	p := engine.NewPodman(rig.New(t, rig.Ordinary()), engine.Debian())
	id := p.Detach(podmanAttached(p, "/work")...)
	w := startMCPWire(p.Rig, p.Command("realmctl", "mcp"))
	image := mcpArgs{"argv": []string{"cat", "/etc/image"}}
	w.call("exec", image).says("from the image")

	shim := p.Status().ShimPid
	p.Do("kill", id).OK()
	p.Do("wait", id).OK()
	rig.Eventually(t, "the session has ended", func() bool { return !rig.Alive(shim) })
	w.call("retry", nil).refused(spec.RealmUnbound).says("has stopped", "have the user start")
	w.call("exec", image).refused(spec.RealmUnbound)

	p.Do("start", id).OK()
	w.call("retry", nil).has(mcpArgs{"state": "active", "containerId": id})
	w.call("exec", image).says("from the image")
}
