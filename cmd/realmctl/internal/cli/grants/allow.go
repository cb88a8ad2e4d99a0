// Package grants has the commands that show and change what a workspace may reach.
package grants

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// allowance is what allow reports.
type allowance struct {
	Allowed []spec.EgressEntry `json:"allowed"`
	// Grants has every kind, the hosts included.
	Grants spec.Grants `json:"grants"`
	// SavedTo is the policy file, with --save.
	SavedTo    string        `json:"savedTo,omitempty"`
	SigningKey string        `json:"signingKey,omitempty"`
	Notices    []spec.Notice `json:"notices,omitempty"`
}

// AllowCommand is `realmctl allow`.
func AllowCommand(a *base.App) *cobra.Command {
	var denied bool
	var f grantFlags
	c := &cobra.Command{
		Use: "allow [HOST:PORT...]", Short: "Let commands reach a host, a port or a folder, push, or sign",
		Long: "Grants something at once, to running commands too, until the session ends or with --save for good. With nothing to grant, lists what is granted.",
		Example: `  realmctl allow packages.example.com:443
  realmctl allow --save '*.example.com:443'
  realmctl allow --packages
  realmctl allow --host-port 5432 --mount ~/datasets
  realmctl allow --git git.example.com --push 'agent/*' --sign
  realmctl allow --denied`,
		RunE: func(c *cobra.Command, args []string) error {
			if err := f.checkUsage(args); err != nil {
				return err
			}
			switch named := f.names(args); {
			case denied && (named || f.private):
				return base.UsageError("--denied takes nothing to allow, and no --private")
			case denied:
				return offerDenied(c.Context(), a, f.save)
			case !named && (f.save || f.private):
				return base.UsageError("name a HOST:PORT, or something else to allow")
			case !named:
				return listAllowed(c.Context(), a)
			}
			grants, err := f.parse(args)
			if err == nil {
				err = checkSources(grants.Mounts)
			}
			var notices []spec.Notice
			if err == nil && f.packages {
				grants, notices, err = withPackages(c.Context(), a, grants, f.private)
			}
			if err != nil {
				return err
			}
			return grant(c.Context(), a, grants, f.save, notices)
		},
	}
	f.register(c, "also write it to the policy")
	c.Flags().BoolVar(&f.private, "private", false, "let the name resolve to a private or loopback address")
	c.Flags().BoolVar(&f.writable, "writable", false, "let commands write to the --mount")
	c.Flags().StringArrayVar(&f.push, "push", nil, "limit --git to HTTPS, and its pushes to refs that match this `glob`")
	c.Flags().BoolVar(&denied, "denied", false, "list what was refused lately, and on a terminal offer to allow each")
	return c
}

// callLive runs a tool as the user if there is a session, and starts none.
func callLive(ctx context.Context, a *base.App, name string, params, value any) (live bool, err error) {
	c, err := a.Connect()
	if err == nil {
		defer c.Close()
		err = c.Call(ctx, client.Request{Tool: name, Params: params, User: true}, value)
	}
	if spec.CodeOf(err) == spec.RealmUnbound {
		return false, nil
	}
	return true, err
}

func allow(ctx context.Context, a *base.App, entries []spec.EgressEntry, save bool) error {
	return grant(ctx, a, spec.Grants{EgressAllow: entries}, save, nil)
}

func grant(ctx context.Context, a *base.App, grants spec.Grants, save bool, notices []spec.Notice) (err error) {
	result, lasting := allowance{Allowed: append([]spec.EgressEntry{}, grants.EgressAllow...), Grants: grants}, "until the session ends; --save keeps it"
	var state tool.Egress
	if params := allowParams(grants, save); save {
		result.SavedTo, err = saveGrants(ctx, a, func(have spec.Grants) (spec.Grants, error) { return have.Plus(grants), nil }, func() error {
			_, err := callLive(ctx, a, "allow", params, &state)
			return err
		})
		lasting = "and saved it in " + result.SavedTo
	} else {
		err = a.Call(ctx, "allow", params, &state)
	}
	if err != nil {
		return err
	}
	result.Notices = slices.Concat(notices, state.Notices)
	if grants.Sign {
		result.SigningKey = state.Granted.SigningKey
	}
	for _, e := range grants.EgressAllow {
		if e.Host == "127.0.0.1" || e.Host == "::1" {
			result.Notices = append(result.Notices, spec.Notice{
				Kind: "egress", Message: "inside, " + e.Host + " is the sandbox's own loopback, which programs reach without the proxy",
				Hint: fmt.Sprintf("to show this machine's port inside, run `realmctl allow --host-port %d`", e.Port),
			})
		}
	}
	defer base.ShowNotices(result.Notices)
	return a.Report(result, func() {
		for _, row := range describeGrants(grants, result.SigningKey) {
			base.Say("allowed %s %s", row.phrase(), lasting)
		}
		if slices.ContainsFunc(grants.Git, func(g spec.GitGrant) bool { return len(g.Push) > 0 }) {
			base.Say("deletions are refused and ssh gets no key, but a ref that matches can still be rewound by a force push")
		}
	})
}

// allowParams builds the parameters of the allow tool. Hosts go in Targets where they
// can, since an older shim does not know Grants.
func allowParams(grants spec.Grants, save bool) tool.AllowParams {
	params := tool.AllowParams{Saved: save}
	if grants.Sign || len(grants.Git) > 0 {
		params.KeyEnv = base.KeyEnv()
	}
	for _, e := range grants.EgressAllow {
		if params.Private = grants.EgressAllow[0].Private; e.Private != params.Private {
			params.Targets, params.Grants = nil, grants
			return params
		}
		params.Targets = append(params.Targets, e.Endpoint().String())
	}
	grants.EgressAllow = nil
	params.Grants = grants
	return params
}
