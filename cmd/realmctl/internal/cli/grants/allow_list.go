package grants

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/tool"
	"realm/spec"
)

// grantRow is one grant in words.
type grantRow struct{ name, options string }

func (r grantRow) phrase() string {
	if r.options == "" {
		return r.name
	}
	return r.name + " (" + r.options + ")"
}

func describeGrants(g spec.Grants, signingKey string) (rows []grantRow) {
	for _, e := range g.EgressAllow {
		rows = append(rows, grantRow{e.Endpoint().String(), entryOptions(e)})
	}
	for _, port := range g.HostPorts {
		rows = append(rows, grantRow{name: "host port " + strconv.Itoa(port)})
	}
	for _, m := range g.Mounts {
		options := map[bool]string{false: "read-only", true: "writable"}[m.Writable]
		if m.Source != m.Inside() {
			options += ", from " + m.Source
		}
		rows = append(rows, grantRow{"mount " + m.Inside(), options})
	}
	for _, git := range g.Git {
		rows = append(rows, grantRow{"git " + git.String(), gitOptions(git)})
	}
	if g.Sign {
		rows = append(rows, grantRow{"signing commits", signingKey})
	}
	for _, name := range slices.Sorted(maps.Keys(g.Env)) {
		rows = append(rows, grantRow{"variable " + name, g.Env[name]})
	}
	return rows
}

func entryOptions(e spec.EgressEntry) string {
	var options []string
	if e.Private {
		options = append(options, "private")
	}
	if e.Requests != nil {
		options = append(options, "only "+e.Describe())
	}
	if e.Inject != nil {
		options = append(options, "injects "+e.Inject.Header)
	}
	return strings.Join(options, ", ")
}

func gitOptions(g spec.GitGrant) string {
	var options []string
	if g.Private {
		options = append(options, "private")
	}
	if len(g.Push) > 0 {
		options = append(options, "pushes only to "+strings.Join(g.Push, " "))
	}
	return strings.Join(options, ", ")
}

func inForce(g tool.Granted) spec.Grants { return g.Policy.Plus(g.Session) }

// AllowsGit reports whether a grant lets git reach the endpoint.
func AllowsGit(g tool.Granted, to spec.Endpoint) bool {
	_, ssh := spec.MatchEgress(g.SSH, to)
	return ssh || slices.ContainsFunc(inForce(g).Git, func(git spec.GitGrant) bool { return git.Endpoint() == to })
}

// Egress returns what the session allows, or with none what the next one will.
func Egress(ctx context.Context, a *base.App) (tool.Egress, error) {
	value := tool.Egress{Policy: []spec.EgressEntry{}, Session: []spec.EgressEntry{}, Denied: []tool.Denied{}, HostPorts: []int{}}
	if live, err := callLive(ctx, a, "allow", nil, &value); live {
		// An older shim leaves Granted empty, and reports its hosts only in Policy and Session.
		value.Granted.Policy.EgressAllow, value.Granted.Session.EgressAllow = value.Policy, value.Session
		return value, err
	}
	target, err := a.Options.Resolve()
	if err != nil {
		return value, err
	}
	file, err := spec.LoadPolicy(target.Policy)
	if err != nil {
		return value, err
	}
	policy := file.For(target.Workspace)
	value.Policy, value.HostPorts = append(value.Policy, policy.EgressAllow...), append(value.HostPorts, policy.HostPorts...)
	value.Granted.Policy = policy.Granted()
	value.Granted.Policy.Env = nil
	value.Denied, err = deniedLately(ctx, target, value.Policy)
	return value, err
}

func listAllowed(ctx context.Context, a *base.App) error {
	value, err := Egress(ctx, a)
	if err != nil {
		return err
	}
	return a.Report(value, func() {
		g, rows := value.Granted, [][]string{{"GRANT", "FROM", "OPTIONS"}}
		add := func(from string, grants spec.Grants) {
			for _, row := range describeGrants(grants, g.SigningKey) {
				rows = append(rows, []string{row.name, from, row.options})
			}
		}
		// A session's grant replaces the policy's of the same name, which is then not listed.
		// Hosts are the exception: both entries apply.
		replacing := g.Session
		replacing.EgressAllow = nil
		add("policy", g.Policy.Minus(replacing))
		add("session", g.Session)
		add("revoked", withoutValues(g.Revoked))
		if len(rows) > 1 {
			base.Table(rows)
		}
		if all := inForce(g); cmp.Or(len(all.EgressAllow), len(all.Git)) == 0 {
			base.Say("no host is allowed")
		}
	})
}

func withoutValues(g spec.Grants) spec.Grants {
	g.Env = maps.Clone(g.Env)
	for name := range g.Env {
		g.Env[name] = ""
	}
	return g
}
