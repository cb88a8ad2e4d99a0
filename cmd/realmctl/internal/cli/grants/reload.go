package grants

import (
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/tool"
	"realm/spec"
)

// ReloadCommand is `realmctl reload`.
func ReloadCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "reload", Short: "Apply an edited policy to the live session", Args: cobra.NoArgs,
		Long:    "Reads the policy again and applies it with no restart. Names each key that has to wait for the next session. A policy with a mistake changes nothing.",
		Example: "  $EDITOR ~/.config/realm/policy.json && realmctl reload",
		RunE: func(c *cobra.Command, _ []string) error {
			value := tool.Reloaded{Applied: []string{}, Pending: []tool.PendingKey{}}
			live, err := callLive(c.Context(), a, "reload", tool.ReloadParams{KeyEnv: base.KeyEnv()}, &value)
			if !live {
				err = checkPolicyOnly(a)
			}
			if err != nil {
				return err
			}
			return a.Report(value, func() {
				if live {
					describeReload(value)
				} else {
					base.Say("there is no session; the next one reads the policy, which is valid")
				}
			})
		},
	}
}

func checkPolicyOnly(a *base.App) error {
	target, err := a.Options.Resolve()
	if err == nil {
		_, err = CheckPolicy(target)
	}
	return err
}

func describeReload(r tool.Reloaded) {
	if len(r.Applied) > 0 {
		base.Say("applied %s", strings.Join(r.Applied, ", "))
	} else if len(r.Pending) == 0 {
		base.Say("the policy has not changed")
	}
	for _, p := range r.Pending {
		base.Say("cannot apply %s live: %s", p.Key, p.Reason)
	}
	if len(r.Pending) > 0 {
		base.Say("run `realmctl down` to apply the rest; that ends the session's commands")
	}
	// What allow and revoke changed outlasts a reload, and the policy file does not show it, so list it.
	list := func(title string, g spec.Grants) {
		var names []string
		for _, row := range describeGrants(g, "") {
			names = append(names, row.name)
		}
		if len(names) > 0 {
			base.Say("%s: %s", title, strings.Join(names, ", "))
		}
	}
	list("still allowed for this session", r.Granted.Session)
	list("still revoked for this session", r.Granted.Revoked)
	base.ShowNotices(r.Notices)
}
