package spec

import (
	"cmp"
	"fmt"
	"slices"
)

// StrayEgress warns of secrets and narrowed entries that are valid, but that
// have no effect as they stand.
func (p *Policy) StrayEgress() (warnings []Notice) {
	for i, e := range p.EgressAllow {
		if match, _ := MatchEgress(p.EgressAllow, e.Endpoint()); e.Requests != nil && match.Requests == nil {
			warnings = append(warnings, Notice{
				Kind: "egress", Message: fmt.Sprintf("egressAllow[%d] narrows nothing, since another entry allows every request to %s", i, e.Endpoint()),
				Hint: "remove that other entry, or give it methods or paths too",
			})
		}
	}
	for _, s := range p.Secrets {
		for _, text := range s.Hosts {
			host, _ := secretHost(text)
			overlaps := func(e EgressEntry) bool {
				own := EgressEntry{Host: host.Host, Port: cmp.Or(host.Port, e.Port)}
				return own.includes(e.Endpoint()) || e.includes(own.Endpoint())
			}
			if !slices.ContainsFunc(p.EgressAllow, overlaps) && !slices.ContainsFunc(p.Git, func(g GitGrant) bool { return HostsInclude(s.Hosts, g.Endpoint()) }) {
				host.Port = cmp.Or(host.Port, 443)
				warnings = append(warnings, Notice{
					Kind: "egress", Message: fmt.Sprintf("the secret %s is for %s, which egressAllow does not allow", s.Env, text),
					Hint: "run `" + host.AllowLine() + " --save`",
				})
			}
		}
	}
	return warnings
}
