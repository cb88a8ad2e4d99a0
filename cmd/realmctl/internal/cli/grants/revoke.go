package grants

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/tool"
	"realm/spec"
)

// revocation is what revoke reports.
type revocation struct {
	Revoked spec.Grants `json:"revoked"`
	// SavedTo is the policy file, with --save.
	SavedTo string        `json:"savedTo,omitempty"`
	Notices []spec.Notice `json:"notices,omitempty"`
}

// RevokeCommand is `realmctl revoke`.
func RevokeCommand(a *base.App) *cobra.Command {
	var f grantFlags
	c := &cobra.Command{
		Use: "revoke [HOST:PORT...]", Short: "Take back a grant, from running commands too",
		Long: "Takes back what allow or the policy granted, and ends the connections that used it. Without --save, the policy grants its own again in the next session.",
		Example: `  realmctl revoke packages.example.com:443
  realmctl revoke --host-port 5432 --mount ~/datasets
  realmctl revoke --save --git git.example.com --sign`,
		RunE: func(c *cobra.Command, args []string) error {
			if !f.names(args) {
				return base.UsageError("name what to revoke; `realmctl allow` lists what is granted")
			}
			names, err := f.parse(args)
			var packages spec.Grants
			if err == nil && f.packages {
				var notices []spec.Notice
				packages, notices, err = withPackages(c.Context(), a, packages, false)
				for _, n := range notices {
					base.Warn("notice: "+n.Message, "see what is left with `realmctl allow`")
				}
			}
			if err != nil {
				return err
			}
			return revoke(c.Context(), a, names, packages, f.save)
		},
	}
	f.register(c, "also take it out of the policy")
	return c
}

// revoke takes back names and packages. It fails if one of names is not granted, but
// passes over those of packages that are not.
func revoke(ctx context.Context, a *base.App, names, packages spec.Grants, save bool) error {
	state, err := Egress(ctx, a)
	if err != nil {
		return err
	}
	var result revocation
	// What is already revoked counts as granted here, so that revoking it again succeeds.
	have := state.Granted.Revoked.Plus(state.Granted.Policy).Plus(state.Granted.Session)
	have.EgressAllow = slices.Concat(state.Granted.Revoked.EgressAllow, state.Policy, state.Session)
	choose := func(have spec.Grants) (err error) {
		if names, err = granted(names, have); err == nil {
			result.Revoked = names.Plus(packages.Minus(packages.Minus(have)))
			result.Revoked.Env = packages.Env
		}
		return err
	}
	apply := func() error {
		live, err := callLive(ctx, a, "revoke", tool.RevokeParams{Grants: result.Revoked, Saved: save}, &state)
		if !live && !save {
			return spec.Errorf(spec.RealmUnbound, "there is no session to revoke it from").WithHint("add --save to take it out of the policy")
		}
		return err
	}
	state = tool.Egress{}
	if save {
		result.SavedTo, err = saveGrants(ctx, a, func(file spec.Grants) (spec.Grants, error) {
			both := file.Plus(have)
			both.EgressAllow = slices.Concat(file.EgressAllow, have.EgressAllow)
			err := choose(both)
			return file.Minus(result.Revoked), err
		}, apply)
	} else if err = choose(have); err == nil {
		err = apply()
	}
	if err != nil {
		return err
	}
	result.Notices = append(state.Notices, stillAllowed(result.Revoked, state)...)
	defer base.ShowNotices(result.Notices)
	return a.Report(result, func() { result.describe(state.Granted) })
}

// granted returns names as have spells them, or says which is not there.
func granted(names, have spec.Grants) (spec.Grants, error) {
	names.Mounts = slices.Clone(names.Mounts)
	for i, name := range names.Mounts {
		// The user may give either end of a mount.
		at := slices.IndexFunc(have.Mounts, func(m spec.Mount) bool { return m.Inside() == name.Source })
		if at < 0 {
			at = slices.IndexFunc(have.Mounts, func(m spec.Mount) bool { return spec.Resolve(m.Source) == spec.Resolve(name.Source) })
		}
		if at >= 0 {
			names.Mounts[i] = have.Mounts[at]
		}
	}
	missing := names.Minus(have)
	if missing.Len() == 0 {
		return names, nil
	}
	if len(missing.EgressAllow) > 0 {
		to := missing.EgressAllow[0].Endpoint()
		if wider, ok := spec.MatchEgress(have.EgressAllow, to); ok {
			return names, spec.Errorf(spec.NotFound, "%s has no grant of its own: %s covers it", to, wider.Endpoint()).WithHint("revoke that, and allow the hosts that you want to keep")
		}
	}
	return names, spec.Errorf(spec.NotFound, "%s is not granted", describeGrants(missing, "")[0].name).WithHint("`realmctl allow` lists what is")
}

// stillAllowed returns a notice for each revoked host that a wildcard or a git grant
// keeps open, since the user would believe it closed.
func stillAllowed(revoked spec.Grants, state tool.Egress) (notices []spec.Notice) {
	for _, e := range revoked.EgressAllow {
		by := "a git grant"
		if wider, ok := spec.MatchEgress(slices.Concat(state.Policy, state.Session), e.Endpoint()); ok {
			by = wider.Endpoint().String()
		} else if !AllowsGit(state.Granted, e.Endpoint()) {
			continue
		}
		notices = append(notices, spec.Notice{Kind: "egress", Message: fmt.Sprintf("%s is still allowed by %s", e.Endpoint(), by), Hint: "`realmctl allow` lists what is granted"})
	}
	return notices
}

func (r revocation) describe(now tool.Granted) {
	withheld := describeGrants(now.Revoked, "")
	rows := describeGrants(r.Revoked, "")
	if len(rows) == 0 {
		base.Say("none of those registries is granted")
	}
	for _, row := range rows {
		switch {
		case r.SavedTo != "":
			base.Say("revoked %s and saved that in %s", row.name, r.SavedTo)
		case slices.ContainsFunc(withheld, func(w grantRow) bool { return w.name == row.name }):
			base.Say("revoked %s until the session ends; --save takes it out of the policy", row.name)
		default:
			base.Say("revoked %s", row.name)
		}
	}
}
