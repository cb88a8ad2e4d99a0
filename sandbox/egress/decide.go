package egress

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"realm/spec"
)

// Decision is the proxy's answer to one request or tunnel. It holds no path,
// header or content.
type Decision struct {
	// Via is "http", "connect" or "socks5", or "hostPort" or "forward" for a bridge.
	Via string
	// To is zero if the command named no valid host and port.
	To spec.Endpoint
	// Injected says that the request is sent with the entry's header.
	Injected bool
	// Denial is nil if the connection is allowed.
	Denial *spec.Error
	// Lift is the grant that would undo the denial, if one would.
	Lift *spec.EgressEntry
}

// request is where a command wants to go, and how it asked.
type request struct {
	via string
	to  spec.Endpoint
}

// route is an allowed way out: to addresses that were checked, or through the
// user's proxy.
type route struct {
	to       spec.Endpoint
	addrs    []netip.Addr
	upstream *url.URL
}

func (p *Proxy) deny(r request, lift *spec.EgressEntry, denial *spec.Error) error {
	if lift != nil {
		denial = denial.WithHint("the user can allow it by running, outside the sandbox: %s", lift.AllowLine())
	}
	// The refusal stands whether or not it could be recorded.
	_ = p.config.Record(Decision{Via: r.via, To: r.to, Denial: denial, Lift: lift})
	return denial
}

// parse checks the spelling of a destination.
func (p *Proxy) parse(via, unsafeHost string, port int) (request, error) {
	to, err := spec.NewEndpoint(unsafeHost, port)
	if err != nil {
		return request{}, p.deny(request{via: via}, nil,
			spec.Errorf(spec.EgressDenied, "%+.80q port %d cannot be allowed: %s", unsafeHost, port, spec.Classify(err, spec.Internal).Reason).
				WithHint("use the host's full name; for a port of the user's machine, have them add it to hostPorts"))
	}
	return request{via, to}, nil
}

func (p *Proxy) denyUnlisted(r request) error {
	return p.deny(r, &spec.EgressEntry{Host: r.to.Host, Port: r.to.Port}, spec.Errorf(spec.EgressDenied, "%s is not in egressAllow", r.to))
}

// admit finds the way to a host that entry matched, and records the decision.
// No name is looked up before this, so DNS carries nothing out for a denied one.
func (p *Proxy) admit(ctx context.Context, r request, entry spec.EgressEntry, scheme string, injected bool) (*route, error) {
	upstream, err := p.config.Upstream(&url.URL{Scheme: scheme, Host: r.to.String()})
	if err != nil {
		return nil, err
	}
	way := &route{to: r.to, upstream: upstream}
	var unresolved error
	if addr, literal := r.to.Addr(); literal {
		way.addrs = []netip.Addr{addr}
	} else if way.addrs, unresolved = p.lookup(ctx, r.to.Host); !entry.Private {
		own, err := ownAddresses()
		if err != nil {
			return nil, fmt.Errorf("cannot list the host's own addresses: %w", err)
		}
		if slices.ContainsFunc(way.addrs, func(a netip.Addr) bool { return !public(a, own) }) {
			return nil, p.deny(r, &spec.EgressEntry{Host: r.to.Host, Port: r.to.Port, Private: true},
				spec.Errorf(spec.EgressDenied, "%s resolves to a loopback, private or link-local address, or to the host's own, and its entry is not private", r.to))
		}
	}
	if err := p.config.Record(Decision{Via: r.via, To: r.to, Injected: injected}); err != nil {
		return nil, err
	}
	// Behind a company's proxy, often only that proxy can resolve outside names.
	if unresolved != nil && upstream == nil {
		return nil, unresolved
	}
	return way, nil
}

func (p *Proxy) lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	// The final dot keeps the resolver from trying the host's search domains.
	addrs, err := p.config.Lookup(ctx, "ip", name+".")
	if err != nil || len(addrs) == 0 {
		// The resolver's own error would name the host's DNS server.
		return nil, fmt.Errorf("the name %s does not resolve", name)
	}
	return addrs, nil
}
