//go:build !unprivileged

package integration

import (
	"strconv"
	"testing"

	"realm/integration/internal/engine"
)

func TestGrantsInAnEnginesContainer(t *testing.T) {
	engine.Each(t, func(t *testing.T, p *engine.Podman) {
		url, port := podmanServer(t)
		withGPGKey(p.Rig)
		p.Write("commit", p.Host("git init -q && "+commitNothing+" && git cat-file commit HEAD").OK().Stdout)
		p.Detach(podmanAttached(p, "/work")...)

		// The image has no git, so this is the line that git would run.
		const sign = `/.realm/realm-shim --status-fd=2 -bsau 'Test <test@example.com>' <commit >signature`
		p.Inside(sign).Fails().Says("realmctl allow --sign")
		p.Ctl("allow", "--sign", "--host-port", strconv.Itoa(port)).OK()
		p.Inside(sign).OK()
		p.Host("gpg --verify signature commit").OK()
		p.Inside(`wget -Y off -qO- "$1"`, url).Prints("served")
	})
}
