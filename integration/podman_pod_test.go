//go:build long && !unprivileged

package integration

import (
	"testing"

	"realm/integration/internal/engine"
)

func TestPodmanPodSharesItsLoopback(t *testing.T) {
	engine.EachWithNetwork(t, func(t *testing.T, p *engine.Podman) {
		const sysctl, fetch = "cat /proc/sys/net/ipv4/tcp_keepalive_time", "wget -Y off -qO- http://127.0.0.1/image"
		serve := func(flags ...string) string {
			id := p.Detach(flags...)
			p.Do("exec", id, "httpd", "-h", "/etc").OK()
			return id
		}
		var pod string
		for _, flags := range [][]string{{podmanUserNamespace(p)}, nil} {
			pod = p.Pod(append(flags, "--network=slirp4netns", "--sysctl=net.ipv4.tcp_keepalive_time=77")...)
			serve(pod)
			p.Sh(podmanLinks+";"+sysctl+";"+fetch, pod).Prints("lo\n77\nfrom the image")
		}

		// A session's loopback, which has its proxy, is its own.
		attached := serve(append(podmanAttached(p, "/work"), pod)...)
		p.Inside(sysctl + ";" + fetch).Prints("77\nfrom the image")
		p.Sh(fetch, pod, "--network=container:"+attached).Fails().Says("refused")
		// So is that of a container whose neighbour has a real network.
		other := p.Runc().Detach("--network=slirp4netns")
		p.Sh(podmanLinks, "--network=container:"+other).Prints("lo")

		p.Sh(sysctl, "--sysctl=net.ipv4.tcp_keepalive_time=78").Prints("78")
		p.Sh("true", "--network=slirp4netns", "--sysctl=net.ipv4.conf.tap0.rp_filter=1").Exits(126).Says("Realm refuses --sysctl", "only a loopback")
	})
}
