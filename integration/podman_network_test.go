//go:build !unprivileged

package integration

import (
	"strings"
	"testing"

	"realm/integration/internal/engine"
	"realm/spec"
)

const podmanLinks = `echo $(ip -o link show up | cut -d: -f2 | cut -d@ -f1)`

// podmanUserNamespace gives a container a user namespace of its own.
func podmanUserNamespace(p *engine.Podman) string {
	if p.IsRoot() {
		return "--uidmap=0:300000:65536"
	}
	return "--userns=keep-id"
}

// Podman plugs in before create, or with a user namespace after it. Nothing is
// sent through an interface.
func TestPodmanCannotPlugIn(t *testing.T) {
	engine.EachWithNetwork(t, func(t *testing.T, p *engine.Podman) {
		userns := podmanUserNamespace(p)
		p.Runc().Sh(podmanLinks, "--network=slirp4netns", userns).Prints("lo tap0")
		p.Sh(podmanLinks, "--network=slirp4netns", userns).Prints("lo")
		p.Sh(podmanLinks, "--network=slirp4netns").Prints("lo")

		p.Do("network", "create", "--disable-dns", "first").OK()
		p.Do("network", "create", "--disable-dns", "second").OK()
		plugged := func(p *engine.Podman, flags ...string) string {
			id := p.Detach(append(flags, "--network=first")...)
			defer func() { p.Do("stop", id).OK() }()
			p.Do("network", "reload", id).OK()
			p.Do("network", "connect", "second", id).OK()
			return p.Do("exec", id, "sh", "-c", podmanLinks).OK().Text()
		}
		if got := plugged(p.Runc(), userns); got != "lo eth0 eth1" {
			t.Fatalf("the control has %q", got)
		}
		rules := func() string { return p.Run(p.Enter("/usr/sbin/iptables", "-t", "nat", "-S")).Stdout }
		before := rules()
		if got := plugged(p, userns) + " " + plugged(p); got != "lo lo" {
			t.Errorf("want only the loopback, got %q", got)
		}
		// A rootless engine keeps its rules in a namespace that ends with its last container.
		if p.IsRoot() {
			id := p.Detach(userns, "--network=first", "--publish=127.0.0.1:8080:80")
			if !strings.Contains(rules(), "MASQUERADE") || rules() == before {
				t.Fatalf("Podman added no NAT rule:\n%s", rules())
			}
			p.Do("stop", id).OK()
			// Forwarding a port adds chains that all containers share.
			if after := rules(); strings.Contains(after, id) || strings.Contains(after, "10.89.") {
				t.Errorf("NAT rules are left:\n%s", after)
			}
		}

		// Until it is started, a container still has what Podman plugged in.
		id := p.Do(append(append([]string{"create", userns, "--network=first"}, podmanAttached(p, "/work")...), engine.Image, "sleep", "1000")...).OK().Text()
		p.Do("init", id).OK()
		p.Inside(podmanLinks).Refused(spec.SandboxStartFailed).Says("podman start")
		p.Do("start", id).OK()
		p.Do("network", "reload", id).OK()
		p.Inside(podmanLinks).Prints("lo")
	})
}
