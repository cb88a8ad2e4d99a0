package egress

import (
	_ "embed" // for the Node preload
	"fmt"
	"net/netip"

	"realm/spec"
)

const nodePreloadPath = spec.OwnDir + "/node-proxy.cjs"

//go:embed node.cjs
var nodePreload string

// Address is where commands find the proxy.
func Address() netip.AddrPort { return loopback4(spec.ProxyPort) }

// Environment returns the variables that send programs to the proxy. The
// sandbox's own loopback stays direct, so that a test finds its own server.
func Environment(hostname string) map[string]string {
	proxy, direct := "http://"+Address().String(), "localhost,127.0.0.1,::1,0.0.0.0,"+hostname
	return map[string]string{
		// curl reads only the lower-case http_proxy; others only the upper-case.
		"http_proxy": proxy, "https_proxy": proxy, "all_proxy": proxy, "no_proxy": direct,
		"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "ALL_PROXY": proxy, "NO_PROXY": direct,
		"NODE_USE_ENV_PROXY": "1", "NODE_OPTIONS": "--require=" + nodePreloadPath,
		"JAVA_TOOL_OPTIONS": fmt.Sprintf("-Dhttp.proxyHost=%[1]s -Dhttp.proxyPort=%[2]d -Dhttps.proxyHost=%[1]s -Dhttps.proxyPort=%[2]d",
			Address().Addr(), Address().Port()),
	}
}

// Files returns what Environment refers to, by its path inside.
func Files() map[string]string { return map[string]string{nodePreloadPath: nodePreload} }
