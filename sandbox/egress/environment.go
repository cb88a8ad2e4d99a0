package egress

import (
	"net/netip"

	"realm/spec"
)

// Address is where commands find the proxy.
func Address() netip.AddrPort { return loopback4(spec.ProxyPort) }

// Environment returns the variables that send programs to the proxy, which can
// tell them why it refuses, and that hold the stand-ins. The sandbox's own
// loopback stays direct, so that a test finds its own server.
func Environment(hostname string, secrets []spec.Secret) map[string]string {
	proxy, direct := "http://"+Address().String(), "localhost,127.0.0.1,::1,0.0.0.0,"+hostname
	env := map[string]string{
		// curl reads only the lower-case http_proxy; others only the upper-case.
		"http_proxy": proxy, "https_proxy": proxy, "all_proxy": proxy, "no_proxy": direct,
		"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "ALL_PROXY": proxy, "NO_PROXY": direct,
		// Yarn 2 and later read no others.
		"YARN_HTTP_PROXY": proxy, "YARN_HTTPS_PROXY": proxy,
	}
	for _, s := range secrets {
		env[s.Env] = s.StandIn()
	}
	return env
}

// ResolvConfPath is where programs look for their DNS server.
const ResolvConfPath = "/etc/resolv.conf"

// ResolvConf returns the file that sends lookups to the proxy.
func ResolvConf() string { return "nameserver " + Resolver().Addr().String() + "\n" }
