package egress

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// notPublic adds to what netip's own predicates know.
var notPublic = sync.OnceValue(func() (prefixes []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8",        // "this network"
		"100.64.0.0/10",    // carrier NAT, overlay networks, a cloud's metadata
		"168.63.129.16/32", // Azure's host services
		"192.0.0.0/24",     // protocol assignments, a cloud's metadata
		"198.18.0.0/15",    // benchmarking, and some VPNs' stand-in addresses
		"240.0.0.0/4",      // reserved
		"2001::/32",        // Teredo, which wraps any IPv4 address
		"2002::/16",        // 6to4, likewise
	} {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
})

// public reports whether addr lies on the internet, and is none of own.
func public(addr netip.Addr, own []netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) {
		// On an IPv6-only network, NAT64 stands for the IPv4 address within.
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if addr.Is6() && !netip.MustParsePrefix("2000::/3").Contains(addr) {
		return false
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !slices.Contains(own, addr) &&
		!slices.ContainsFunc(notPublic(), func(p netip.Prefix) bool { return p.Contains(addr) })
}

// ownAddresses is read afresh each time, as a laptop moves between networks.
func ownAddresses() ([]netip.Addr, error) {
	found, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, a := range found {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own, err
}
