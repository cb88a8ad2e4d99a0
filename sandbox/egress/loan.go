package egress

import (
	"context"
	"net/http"
	"slices"

	"realm/spec"
)

// HostName stands for the user's own machine, since localhost inside is the
// sandbox. Like any name that leads there, it needs a private entry.
const HostName = "host.realm.internal"

// Loan is a secret whose value the session supplies, such as an agent's key.
// Whoever lends it also hands out its stand-in.
type Loan struct {
	// Name is for the audit log and for errors.
	Name    string
	StandIn string
	// Hosts are as a secret's.
	Hosts []string
	// Value runs for every request to Hosts. A command reads its error.
	Value func(context.Context) (string, error)
	// Plain also lends it over plain HTTP, for a server that the user chose so.
	Plain bool
}

// Filter stands between the proxy and one server. It sees each allowed request
// with its secrets in place, and each response before they are hidden.
type Filter struct {
	To   spec.Endpoint
	Wrap func(next http.RoundTripper) http.RoundTripper
}

// lendLoans is lendSecrets for loans.
func (p *Proxy) lendLoans(x *exchange) error {
	for _, loan := range x.loans {
		value, err := loan.Value(x.in.Context())
		if err == nil {
			value, err = oneLine(value)
		} else {
			value = ""
		}
		if (x.scheme == "https" || loan.Plain) && loan.StandIn != "" && mentions(x.in.Header, loan.StandIn) {
			if err != nil {
				return spec.Errorf(spec.EgressFailed, "the secret %s cannot be used: %w", loan.Name, err).WithHint("have the user log in again, outside the sandbox")
			}
			x.lend(loan.Name, loan.StandIn, value, func(now rule) bool {
				return slices.ContainsFunc(now.loans, func(still Loan) bool { return still.StandIn == loan.StandIn })
			})
		}
		x.hide(p.vault.remember("loan "+loan.Name, value))
	}
	return nil
}

// asKnownOutside returns the name by which the server knows itself.
func asKnownOutside(to spec.Endpoint) spec.Endpoint {
	if to.Host == HostName {
		to.Host = "localhost"
	}
	return to
}
