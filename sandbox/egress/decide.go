package egress

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"

	"realm/internal/dotenv"
	"realm/internal/hint"
	"realm/spec"
)

// Decision is the proxy's answer to one lookup, request or tunnel. It holds no
// path, header or content.
type Decision struct {
	// Via is "http", "connect", "socks5", "direct" or "dns", or "hostPort" or
	// "forward" for a bridge.
	Via string
	// To is zero if the command named no valid host and port.
	To spec.Endpoint
	// Injected says that the request is sent with the entry's header.
	Injected bool
	// Lent names the secrets that the request is sent with, by their variables,
	// and holds "git" for the user's git credential.
	Lent []string
	// Denial is nil if the connection is allowed.
	Denial *spec.Error
	// Lift is the grant that would undo the denial, if one would.
	Lift *spec.EgressEntry
	// Quiet says that the denial is expected, and is for the log alone.
	Quiet bool
	// Asker, if set, finds the call whose process was denied, or returns 0. It is
	// slow, and works only until that process has its answer.
	Asker func() uint64
}

// request is where a command wants to go, and how it asked.
type request struct {
	via string
	to  spec.Endpoint
	// once is what the user allowed for this tunnel or request alone.
	once *spec.EgressEntry
	// from is the asking socket's address, if known, and dialled where it is connected.
	from    net.Addr
	dialled netip.AddrPort
}

// route is an allowed way out: to addresses that were checked, or through the
// user's proxy.
type route struct {
	to    spec.Endpoint
	addrs []netip.Addr
	// private says that one of addrs needed a private entry.
	private    bool
	unresolved error
	upstream   *url.URL
}

// allowedBy returns the rule under which g would still give r this route.
func (way *route) allowedBy(g Grants, r request) (rule, bool) {
	found, ok := g.ruleFor(r)
	return found, ok && (found.entry.Private || !way.private)
}

func (p *Proxy) deny(r request, lift *spec.EgressEntry, denial *spec.Error) error {
	if r.to.Host == dotenv.Host {
		lift, denial = nil, spec.Errorf(spec.EgressDenied, "%s stands for an address, in a .env file or a registry setting, that may be a secret", r.to.Host).
			WithHint("the user can pass it in with envPass, or set it in the policy's env")
	}
	d := Decision{Via: r.via, To: r.to, Lift: lift, Quiet: lift != nil && p.grants.get().isQuiet(r.to)}
	if r.from != nil && p.config.CallOf != nil {
		d.Asker = func() uint64 { return p.config.CallOf(r.from, r.dialled) }
	}
	if lift != nil {
		denial = denial.WithHint("the user can allow it by running, outside the sandbox: %s", hint.InFork(lift.AllowLine(), p.config.Fork))
	}
	d.Denial = denial
	// The refusal stands whether or not it could be recorded.
	_ = p.config.Record(d)
	return denial
}

// parse checks the spelling of a destination. A program that looks a name up
// itself and gives the proxy the address means that name.
func (p *Proxy) parse(c *client, via, unsafeHost string, port int) (request, error) {
	r := request{via: via, from: c.RemoteAddr()}
	r.dialled, _ = dialled(c.Conn)
	if addr, err := netip.ParseAddr(unsafeHost); err == nil {
		if name, ok := p.names.at(addr); ok {
			unsafeHost = name
		}
	}
	to, err := spec.NewEndpoint(unsafeHost, port)
	if err != nil {
		return request{}, p.deny(r, nil,
			spec.Errorf(spec.EgressDenied, "%+.80q port %d cannot be allowed: %s", unsafeHost, port, spec.Classify(err, spec.Internal).Reason).
				WithHint("use the host's full name; for a port of the user's machine, have them add it to hostPorts"))
	}
	r.to = to
	return r, nil
}

// admit finds the rule for r and the way to its host, and asks the user where
// one more grant would open it. No name is looked up before a rule matches, so
// DNS sends nothing out for a denied one. The caller records the decision.
func (p *Proxy) admit(ctx context.Context, r *request, scheme string) (rule, *route, error) {
	lift := spec.EgressEntry{Host: r.to.Host, Port: r.to.Port}
	found, ok := p.grants.get().ruleFor(*r)
	if !ok && p.ask(ctx, r, lift) {
		found, ok = p.grants.get().ruleFor(*r)
	}
	if !ok {
		return rule{}, nil, p.deny(*r, &lift, spec.Errorf(spec.EgressDenied, "%s is not in egressAllow", r.to))
	}
	way, err := p.route(ctx, r.to, scheme)
	if err != nil || !way.private || found.entry.Private {
		return found, way, err
	}
	denial := spec.Errorf(spec.EgressDenied, "%s resolves to a loopback, private or link-local address, or to the host's own, and its entry is not private", r.to)
	if found.narrowed() {
		// Offer no grant: one for the whole host would also undo the entry's limit on methods and paths.
		return rule{}, nil, p.deny(*r, nil, denial.WithHint("the user can set private on that entry in the policy, and run `realmctl reload`"))
	}
	if lift.Private = true; p.ask(ctx, r, lift) {
		if found, ok = way.allowedBy(p.grants.get(), *r); ok {
			return found, way, nil
		}
	}
	return rule{}, nil, p.deny(*r, &lift, denial)
}

func (p *Proxy) route(ctx context.Context, to spec.Endpoint, scheme string) (*route, error) {
	if to.Host == HostName {
		return &route{to: to, addrs: []netip.Addr{Address().Addr(), netip.IPv6Loopback()}, private: true}, nil
	}
	upstream, err := p.config.Upstream(&url.URL{Scheme: scheme, Host: to.String()})
	if err != nil {
		return nil, err
	}
	way := &route{to: to, upstream: upstream}
	if addr, literal := to.Addr(); literal {
		way.addrs = []netip.Addr{addr}
		return way, nil
	}
	// Behind a company's proxy, often only that proxy can resolve outside names.
	if way.addrs, err = p.lookup(ctx, to.Host); upstream == nil {
		way.unresolved = err
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, fmt.Errorf("cannot list the host's own addresses: %w", err)
	}
	way.private = slices.ContainsFunc(way.addrs, func(a netip.Addr) bool { return !public(a, own) })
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
