package session

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/sirupsen/logrus"

	"realm/sandbox/egress"
	"realm/spec"
)

// maxExposed bounds the listeners that stand in for a redirect.
const maxExposed = 1024

// names is how one container serves programs that know of no proxy.
type names struct {
	resolver net.PacketConn
	// redirected says that the kernel brings their connections to the proxy's
	// port. Otherwise each address has a listener on each port that it is allowed.
	redirected bool
	routed     map[netip.Addr]bool
	exposed    map[netip.AddrPort]*egress.Server
}

// openNames starts the container's resolver. The caller holds mu.
func (n *Network) openNames(ctx context.Context) error {
	at := egress.Address()
	err := n.box.Redirect(ctx, egress.NameRange(), egress.Resolver(), spec.ProxyPort)
	n.names = names{redirected: err == nil, routed: map[netip.Addr]bool{}, exposed: map[netip.AddrPort]*egress.Server{}}
	if err != nil {
		logrus.WithError(err).Warn("the kernel has no NAT in nftables, so a port that is in use for an allowed name cannot also be bound on every address inside")
		at = egress.Resolver()
	}
	if n.names.resolver, err = n.box.ListenUDP(ctx, at); err != nil {
		return fmt.Errorf("cannot start the resolver: %w", err)
	}
	go n.Proxy.ServeDNS(n.names.resolver)
	return nil
}

// routeAddresses opens the way to the IPv4 addresses that are granted as such.
// The caller holds mu.
func (n *Network) routeAddresses(ctx context.Context, granted egress.Grants) error {
	for _, addr := range granted.Addresses() {
		if n.names.redirected && addr.Is4() && addr.IsGlobalUnicast() && !n.names.routed[addr] {
			if err := n.box.Route(ctx, addr); err != nil {
				return fmt.Errorf("cannot add a route to %s: %w", addr, err)
			}
			n.names.routed[addr] = true
		}
	}
	return nil
}

// expose is the proxy's Expose.
func (n *Network) expose(addr netip.Addr, ports []int) (reached bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.box == nil || n.names.redirected {
		return n.box != nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
	defer cancel()
	for _, port := range ports {
		at := netip.AddrPortFrom(addr, uint16(port))
		if n.names.exposed[at] != nil {
			reached = true
			continue
		}
		if len(n.names.exposed) >= maxExposed {
			n.Notify(spec.Errorf(spec.LimitExceeded, "on this kernel, %d names and ports can be reached without the proxy", maxExposed).WithHint("point the program at $https_proxy"))
			break
		}
		listener, err := n.box.Listen(ctx, at)
		if err != nil {
			n.Notify(spec.Errorf(spec.PortUnavailable, "on this kernel, port %d of an allowed name cannot be reached while a command listens there on every address", port).
				WithHint("have that server listen on 127.0.0.1, or point the program at $https_proxy"))
			continue
		}
		n.names.exposed[at], reached = n.Proxy.Serve(listener), true
	}
	return reached
}

func (m *names) close() {
	if m.resolver != nil {
		m.resolver.Close()
	}
	for _, server := range m.exposed {
		server.Close()
	}
	*m = names{}
}
