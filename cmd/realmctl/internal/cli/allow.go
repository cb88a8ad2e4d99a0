package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/policyfile"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// allowance is what allow reports.
type allowance struct {
	Allowed []spec.EgressEntry `json:"allowed"`
	// SavedTo is the policy file, with --save.
	SavedTo string `json:"savedTo,omitempty"`
}

func (a *app) allowCommand() *cobra.Command {
	var save, private, denied bool
	c := &cobra.Command{
		Use: "allow [HOST:PORT...]", Short: "Let commands reach a host",
		Long: "Lets commands reach a host from now until the session ends, or with --save for good. With no host, lists what is allowed.",
		Example: `  realmctl allow packages.example.com:443
  realmctl allow --save '*.example.com:443'
  realmctl allow --denied`,
		RunE: func(c *cobra.Command, args []string) error {
			switch {
			case denied && (len(args) > 0 || private):
				return usageError("--denied takes no HOST:PORT and no --private")
			case denied:
				return a.offerDenied(c.Context(), save)
			case len(args) == 0 && (save || private):
				return usageError("name a HOST:PORT to allow")
			case len(args) == 0:
				return a.listAllowed(c.Context())
			}
			var entries []spec.EgressEntry
			for _, arg := range args {
				entry, err := spec.ParseEgressEntry(arg)
				if err != nil {
					return err
				}
				entry.Private = private
				entries = append(entries, entry)
			}
			return a.allow(c.Context(), entries, save)
		},
	}
	c.Flags().BoolVar(&save, "save", false, "also write it to the policy")
	c.Flags().BoolVar(&private, "private", false, "let the name resolve to a private or loopback address")
	c.Flags().BoolVar(&denied, "denied", false, "list what was refused lately, and on a terminal offer to allow each")
	return c
}

// callLive runs a tool as the user if there is a session, and starts none.
func (a *app) callLive(ctx context.Context, name string, params, value any) (live bool, err error) {
	c, err := a.connect()
	if err == nil {
		defer c.Close()
		err = c.Call(ctx, client.Request{Tool: name, Params: params, User: true}, value)
	}
	if spec.CodeOf(err) == spec.RealmUnbound {
		return false, nil
	}
	return true, err
}

func (a *app) allow(ctx context.Context, entries []spec.EgressEntry, save bool) (err error) {
	result, lasting := allowance{Allowed: entries}, "until the session ends; --save keeps it"
	if save {
		if result.SavedTo, err = a.saveEgress(ctx, entries); err != nil {
			return err
		}
		lasting = "and saved it in " + result.SavedTo
	}
	for _, e := range entries {
		params := tool.AllowParams{Targets: []string{e.Endpoint().String()}, Private: e.Private}
		if save {
			_, err = a.callLive(ctx, "allow", params, nil)
		} else {
			err = a.call(ctx, "allow", params, nil)
		}
		if err != nil {
			return err
		}
		if e.Host == "127.0.0.1" || e.Host == "::1" {
			warn("notice: inside, "+e.Host+" is the sandbox's own loopback, which programs reach without the proxy",
				fmt.Sprintf("to show this machine's port inside, add %d to hostPorts in the policy", e.Port))
		}
	}
	return a.report(result, func() {
		for _, e := range entries {
			say("allowed %s %s", e.Endpoint(), lasting)
		}
	})
}

// saveEgress writes to the policy that the session runs under, if there is one.
func (a *app) saveEgress(ctx context.Context, entries []spec.EgressEntry) (path string, err error) {
	target, err := a.options.Resolve()
	if err != nil {
		return "", err
	}
	status := tool.Status{PolicyPath: target.Policy}
	if a.options.Policy == "" {
		if _, err := a.callLive(ctx, "status", nil, &status); err != nil {
			return "", err
		}
	}
	return status.PolicyPath, policyfile.Edit(status.PolicyPath, func(doc *policyfile.Object, file *spec.PolicyFile) error {
		// A policy with no roots would take from run the folder that it has now.
		if file.Missing {
			return spec.Errorf(spec.PolicyDenied, "there is no policy at %s to save to", file.Path).WithHint("run `realmctl init` first")
		}
		have := file.For(target.Workspace).EgressAllow
		return policyfile.Where(doc, file, target.Workspace, "egressAllow", func(o *policyfile.Object) error {
			for _, e := range entries {
				if spec.GrantsEgress(have, e) {
					continue
				}
				if err := o.Append("egressAllow", e); err != nil {
					return err
				}
				have = append(have, e)
			}
			return nil
		})
	})
}

// egress returns what the session allows, or with none what the next one will.
func (a *app) egress(ctx context.Context) (tool.Egress, error) {
	value := tool.Egress{Policy: []spec.EgressEntry{}, Session: []spec.EgressEntry{}, Denied: []tool.Denied{}, HostPorts: []int{}}
	if live, err := a.callLive(ctx, "allow", nil, &value); live {
		return value, err
	}
	target, err := a.options.Resolve()
	if err != nil {
		return value, err
	}
	file, err := spec.LoadPolicy(target.Policy)
	if err != nil {
		return value, err
	}
	policy := file.For(target.Workspace)
	value.Policy, value.HostPorts = append(value.Policy, policy.EgressAllow...), append(value.HostPorts, policy.HostPorts...)
	value.Denied, err = deniedLately(ctx, target, value.Policy)
	return value, err
}

func (a *app) listAllowed(ctx context.Context) error {
	value, err := a.egress(ctx)
	if err != nil {
		return err
	}
	return a.report(value, func() {
		rows := [][]string{{"HOST:PORT", "FROM", "OPTIONS"}}
		for _, e := range value.Policy {
			rows = append(rows, []string{e.Endpoint().String(), "policy", entryOptions(e)})
		}
		for _, e := range value.Session {
			rows = append(rows, []string{e.Endpoint().String(), "session", entryOptions(e)})
		}
		if len(rows) == 1 {
			say("no host is allowed")
			return
		}
		table(rows)
	})
}

func entryOptions(e spec.EgressEntry) string {
	var options []string
	if e.Private {
		options = append(options, "private")
	}
	if e.Inject != nil {
		options = append(options, "injects "+e.Inject.Header)
	}
	return strings.Join(options, ", ")
}
