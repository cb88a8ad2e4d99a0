package session

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"

	"realm/sandbox/egress"
	"realm/shim/tool"
	"realm/spec"
)

const maxForwards = 64

// Forward shows a sandbox port on the host's loopback, in place of any earlier
// forward of that port. A hostPort of 0 takes any free one.
func (n *Network) Forward(port, hostPort int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	old := n.outside[port]
	switch {
	case port == spec.ProxyPort:
		return spec.Errorf(spec.PolicyDenied, "port %d is the proxy, whose grants and keys are for the sandbox alone", port).WithHint("name the port of your own server")
	case slices.Contains(n.shownPorts(), port):
		return spec.Errorf(spec.PolicyDenied, "port %d inside is the host's own, through hostPorts", port).WithHint("connect to it directly")
	case old != nil && old.Err() == nil && (hostPort == 0 || hostPort == portOf(old)):
		return nil
	case old == nil && len(n.outside) >= maxForwards:
		return spec.Errorf(spec.LimitExceeded, "a session takes at most %d forwards", maxForwards).WithHint("end one with `realmctl forward --stop PORT`")
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: hostPort})
	if err != nil {
		return spec.Errorf(spec.PortUnavailable, "%w", err).WithHint("choose another host port, or let Realm choose: `realmctl forward %d:0`", port)
	}
	if old != nil {
		old.Close()
	}
	n.outside[port] = egress.Bridge(listener, n.dialInside, port, n.recorder("forward", port))
	return nil
}

// StopForward frees the host's port and ends its connections. It can be repeated.
func (n *Network) StopForward(port int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if server := n.outside[port]; server != nil {
		server.Close()
		delete(n.outside, port)
	}
}

// Forwards lists the forwards.
func (n *Network) Forwards() tool.Forwards {
	n.mu.Lock()
	defer n.mu.Unlock()
	list := []tool.Forward{}
	for _, port := range slices.Sorted(maps.Keys(n.outside)) {
		list = append(list, tool.Forward{Port: port, HostPort: portOf(n.outside[port])})
	}
	return tool.Forwards{Forwards: list}
}

func portOf(s *egress.Server) int { return s.Addr().(*net.TCPAddr).Port }

func (n *Network) dialInside(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	n.mu.Lock()
	box := n.box
	// A retry can add a forwarded port to hostPorts, which would close a loop.
	looped := n.inside[int(addr.Port())] != nil
	n.mu.Unlock()
	if box == nil || looped {
		return nil, errors.New("no server of the sandbox's can be there")
	}
	return box.Dial(ctx, addr)
}

// showHostPorts makes ports the host's ports that appear inside, and ends the
// connections to any others.
func (n *Network) showHostPorts(ctx context.Context, ports []int) error {
	if slices.Contains(ports, spec.ProxyPort) {
		return spec.Errorf(spec.PolicyDenied, "port %d is the proxy's inside", spec.ProxyPort).WithHint("move that service to another port")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, port := range n.shownPorts() {
		if server := n.inside[port]; server != nil && !slices.Contains(ports, port) {
			server.Close()
			delete(n.inside, port)
		}
	}
	// Check must not see a port before it is open: its failure degrades the session.
	shown := slices.DeleteFunc(slices.Clone(ports), func(port int) bool { return n.box != nil && n.inside[port] == nil })
	defer func() {
		n.grants.Lock()
		defer n.grants.Unlock()
		n.hostPorts = shown
	}()
	for _, port := range ports {
		if slices.Contains(shown, port) {
			continue
		}
		if n.outside[port] != nil {
			return spec.Errorf(spec.PortUnavailable, "port %d inside is forwarded to this machine", port).WithHint("run `realmctl forward --stop %d` first", port)
		}
		listener, err := n.box.Listen(ctx, netip.AddrPortFrom(egress.Address().Addr(), uint16(port)))
		if err != nil {
			return spec.Errorf(spec.PortUnavailable, "host port %d cannot be shown inside: %w", port, err).WithHint("end the command that listens on that port in the sandbox")
		}
		n.inside[port], shown = egress.Bridge(listener, egress.DialHost, port, n.recorder("hostPort", port)), append(shown, port)
	}
	return nil
}
