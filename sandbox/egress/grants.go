package egress

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"realm/spec"
)

// Grants is what the user allows. A proxy never changes one.
type Grants struct {
	Entries []spec.EgressEntry
	Secrets []spec.Secret
	Git     []spec.GitGrant
	Loans   []Loan
	Filters []Filter
	// Quiet lists hosts, as a secret does, whose refusal is only logged.
	Quiet []string
}

// GrantsOf returns that part of a policy.
func GrantsOf(p *spec.Policy) Grants {
	return Grants{Entries: p.EgressAllow, Secrets: p.Secrets, Git: p.Git}
}

// Plus returns what either grants.
func (g Grants) Plus(more Grants) Grants {
	return Grants{
		slices.Concat(g.Entries, more.Entries), slices.Concat(g.Secrets, more.Secrets), slices.Concat(g.Git, more.Git),
		slices.Concat(g.Loans, more.Loans), slices.Concat(g.Filters, more.Filters), slices.Concat(g.Quiet, more.Quiet),
	}
}

// isQuiet reports whether nobody is to hear that to was refused.
func (g Grants) isQuiet(to spec.Endpoint) bool { return spec.HostsInclude(g.Quiet, to) }

// Terminates reports whether the proxy answers TLS itself for any host.
func (g Grants) Terminates() bool {
	return len(g.Secrets)+len(g.Git)+len(g.Loans)+len(g.Filters) > 0 ||
		slices.ContainsFunc(g.Entries, func(e spec.EgressEntry) bool { return e.Requests != nil })
}

// Lifts reports whether g undoes the denial that lift was offered for.
func (g Grants) Lifts(lift spec.EgressEntry) bool {
	found, ok := g.ruleFor(request{to: lift.Endpoint()})
	return ok && (found.entry.Private || !lift.Private)
}

// Addresses lists the hosts that are granted by their IP address.
func (g Grants) Addresses() (addrs []netip.Addr) {
	add := func(to spec.Endpoint) {
		if addr, literal := to.Addr(); literal {
			addrs = append(addrs, addr)
		}
	}
	for _, e := range g.Entries {
		add(e.Endpoint())
	}
	for _, grant := range g.Git {
		add(grant.Endpoint())
	}
	return addrs
}

// rule is all that the grants say of one endpoint.
type rule struct {
	entry   spec.EgressEntry
	secrets []spec.Secret
	git     []spec.GitGrant
	loans   []Loan
	filters []Filter
}

// narrowed reports whether only some HTTP requests may pass.
func (r rule) narrowed() bool { return r.entry.Requests != nil }

// terminated reports whether the proxy must read the requests within TLS.
func (r rule) terminated() bool {
	return r.narrowed() || len(r.secrets)+len(r.git)+len(r.loans)+len(r.filters) > 0
}

// readsPlain reports whether the proxy must also read a tunnel that has no TLS.
func (r rule) readsPlain() bool {
	return r.narrowed() || len(r.filters) > 0 || slices.ContainsFunc(r.loans, func(l Loan) bool { return l.Plain })
}

// entriesFor adds what the user allowed for this connection alone.
func (g Grants) entriesFor(r request) []spec.EgressEntry {
	if r.once == nil {
		return g.Entries
	}
	return append(slices.Clip(g.Entries), *r.once)
}

// ruleFor reports whether anything may reach r's endpoint. A git grant opens
// one that no entry names, and adds only git's requests to one that is narrowed.
func (g Grants) ruleFor(r request) (found rule, ok bool) {
	found.entry, ok = spec.MatchEgress(g.entriesFor(r), r.to)
	for _, grant := range g.Git {
		if grant.Endpoint() == r.to {
			found.git, found.entry.Private, ok = append(found.git, grant), found.entry.Private || grant.Private, true
		}
	}
	for _, s := range g.Secrets {
		if spec.HostsInclude(s.Hosts, r.to) {
			found.secrets = append(found.secrets, s)
		}
	}
	for _, loan := range g.Loans {
		if spec.HostsInclude(loan.Hosts, r.to) {
			found.loans = append(found.loans, loan)
		}
	}
	for _, filter := range g.Filters {
		if filter.To == r.to {
			found.filters = append(found.filters, filter)
		}
	}
	return found, ok
}

// portsOf lists the ports of a name that anything may reach.
func (g Grants) portsOf(name string) (ports []int) {
	for i, e := range g.Entries {
		if _, ok := spec.MatchEgress(g.Entries[i:i+1], spec.Endpoint{Host: name, Port: e.Port}); ok && e.Inject != nil {
			ports = append(ports, e.Port, 80)
		} else if ok {
			ports = append(ports, e.Port)
		}
	}
	for _, grant := range g.Git {
		if to := grant.Endpoint(); to.Host == name {
			ports = append(ports, to.Port)
		}
	}
	return ports
}

// grantHolder has the grants in force, and what is under way because of them.
type grantHolder struct {
	// mu is not held while a lease's functions run.
	mu      sync.Mutex
	current Grants
	leases  map[*lease]struct{}
}

// lease is a tunnel or a request, which ends when the grants no longer hold it.
type lease struct {
	holds func(Grants) bool
	end   func()
}

func (h *grantHolder) get() Grants {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current
}

// lease calls end if holds is ever false before ctx ends. It asks once at the
// start, since the grants may have changed while a name was looked up.
func (h *grantHolder) lease(ctx context.Context, holds func(Grants) bool, end func()) {
	l := &lease{holds, end}
	h.mu.Lock()
	if h.leases == nil {
		h.leases = map[*lease]struct{}{}
	}
	h.leases[l] = struct{}{}
	now := h.current
	h.mu.Unlock()
	context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.leases, l)
	})
	if !holds(now) {
		end()
	}
}

// SetGrants replaces what is allowed. It ends each tunnel and request that g
// would not let start, and lets go the connections that waited for g.
func (p *Proxy) SetGrants(g Grants) {
	h := &p.grants
	h.mu.Lock()
	h.current = g
	var leases []*lease
	for l := range h.leases {
		leases = append(leases, l)
	}
	h.mu.Unlock()
	for _, l := range leases {
		if !l.holds(g) {
			l.end()
		}
	}
	p.desk.withdraw(g)
}
