package egress

import (
	"net/netip"
	"sync"
)

// NameRange is the part of the sandbox's loopback whose addresses stand for
// names. Its first address is the resolver's.
func NameRange() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 77, 0, 0}), 16) }

// Resolver is where commands send DNS queries.
func Resolver() netip.AddrPort { return netip.AddrPortFrom(NameRange().Addr().Next(), 53) }

// names gives each name that a command looked up an address of its own, so
// that a connection's address tells where it means to go. An address grants
// nothing: each connection is judged by the name.
type names struct {
	mu        sync.Mutex
	addresses map[string]netip.Addr
	owners    map[netip.Addr]string
	last      netip.Addr
}

// addressOf takes the oldest name's address once the range is used up.
func (n *names) addressOf(name string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	if addr, ok := n.addresses[name]; ok {
		return addr
	}
	if n.addresses == nil {
		n.addresses, n.owners = map[string]netip.Addr{}, map[netip.Addr]string{}
	}
	if n.last = n.last.Next(); !NameRange().Contains(n.last) {
		n.last = Resolver().Addr().Next()
	}
	delete(n.addresses, n.owners[n.last])
	n.addresses[name], n.owners[n.last] = n.last, name
	return n.last
}

func (n *names) at(addr netip.Addr) (name string, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	name, ok = n.owners[addr]
	return name, ok
}
