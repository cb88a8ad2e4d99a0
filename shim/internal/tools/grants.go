package tools

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"realm/internal/redact"
	"realm/shim/internal/session"
	"realm/shim/tool"
	"realm/spec"
)

func checkAllow(r *request, p *tool.AllowParams) error {
	for _, target := range p.Targets {
		entry, err := spec.ParseEgressEntry(target)
		if err != nil {
			return err
		}
		entry.Private = p.Private
		p.Grants.EgressAllow = append(p.Grants.EgressAllow, entry)
	}
	if p.Grants.Len() > 0 {
		r.Detail["private"] = slices.ContainsFunc(p.Grants.EgressAllow, func(e spec.EgressEntry) bool { return e.Private }) ||
			slices.ContainsFunc(p.Grants.Git, func(g spec.GitGrant) bool { return g.Private })
	}
	if err := checkKeyEnv(r, &tool.ReloadParams{KeyEnv: p.KeyEnv}); err != nil {
		return err
	}
	return checkRevoke(r, &tool.RevokeParams{Grants: p.Grants, Saved: p.Saved})
}

func checkRevoke(r *request, p *tool.RevokeParams) error {
	if err := p.Grants.Check(); err != nil || p.Grants.Len() == 0 {
		return err
	}
	r.Detail["target"], r.Detail["saved"] = redact.Text(describeGrants(p.Grants)), p.Saved
	return nil
}

func checkKeyEnv(_ *request, p *tool.ReloadParams) error {
	for name, value := range p.KeyEnv {
		if !slices.Contains(tool.KeyVariables(), name) || strings.ContainsRune(value, 0) {
			return spec.Errorf(spec.SchemaInvalid, "keyEnv takes only %s, with no NUL", strings.Join(tool.KeyVariables(), ", "))
		}
	}
	return nil
}

// describeGrants is for the audit log, so it leaves out the variables' values.
func describeGrants(g spec.Grants) string {
	var words []string
	for _, e := range g.EgressAllow {
		words = append(words, e.Endpoint().String())
	}
	for _, port := range g.HostPorts {
		words = append(words, "--host-port", strconv.Itoa(port))
	}
	for _, m := range g.Mounts {
		if words = append(words, "--mount", m.Source); m.Writable {
			words = append(words, "--writable")
		}
	}
	for _, git := range g.Git {
		words = append(words, "--git", git.String())
		for _, glob := range git.Push {
			words = append(words, "--push", glob)
		}
	}
	if g.Sign {
		words = append(words, "--sign")
	}
	for _, name := range slices.Sorted(maps.Keys(g.Env)) {
		words = append(words, "$"+name)
	}
	return strings.Join(words, " ")
}

func allow(_ context.Context, _ *request, p *tool.AllowParams) (action, error) {
	return changeGrants((*session.Session).Allow, session.Change{Grants: p.Grants, Saved: p.Saved, KeyEnv: p.KeyEnv}), nil
}

func revoke(_ context.Context, _ *request, p *tool.RevokeParams) (action, error) {
	return changeGrants((*session.Session).Revoke, session.Change{Grants: p.Grants, Saved: p.Saved}), nil
}

// changeGrants only lists the grants if change names none.
func changeGrants(apply func(*session.Session, context.Context, session.Change) ([]spec.Notice, error), change session.Change) action {
	changes := change.Grants.Len() > 0
	return action{Durable: changes, Run: func(ctx context.Context, a *admitted) (_ any, err error) {
		if changes {
			if a.Notices, err = apply(a.Session, ctx, change); err != nil {
				return nil, err
			}
		}
		value := a.Session.Network().Egress()
		value.Granted, value.Notices = a.Session.Granted(), a.Notices
		value.Policy = append([]spec.EgressEntry{}, value.Granted.Policy.EgressAllow...)
		value.Session = append([]spec.EgressEntry{}, value.Granted.Session.EgressAllow...)
		return value, nil
	}}
}

func reload(_ context.Context, _ *request, p *tool.ReloadParams) (action, error) {
	return action{Durable: true, Run: func(ctx context.Context, a *admitted) (any, error) {
		value, err := a.Session.Reload(ctx, p.KeyEnv)
		if err != nil {
			return nil, err
		}
		a.Detail["target"] = strings.Join(value.Applied, " ")
		return value, nil
	}}, nil
}

// watchUnsigned tells a command's caller of commits that the user would have signed.
func (w *work) watchUnsigned(_ context.Context) (func(), error) {
	if w.how == byFileTool {
		return func() {}, nil
	}
	notices := w.Session.WatchUnsigned()
	return func() { w.Notices = append(w.Notices, notices()...) }, nil
}
