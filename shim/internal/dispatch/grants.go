package dispatch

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

func checkAllow(c *Call, p *tool.AllowParams) error {
	for _, target := range p.Targets {
		entry, err := spec.ParseEgressEntry(target)
		if err != nil {
			return err
		}
		entry.Private = p.Private
		p.Grants.EgressAllow = append(p.Grants.EgressAllow, entry)
	}
	if p.Grants.Len() > 0 {
		c.Detail["private"] = slices.ContainsFunc(p.Grants.EgressAllow, func(e spec.EgressEntry) bool { return e.Private }) ||
			slices.ContainsFunc(p.Grants.Git, func(g spec.GitGrant) bool { return g.Private })
	}
	if err := checkKeyEnv(c, &tool.ReloadParams{KeyEnv: p.KeyEnv}); err != nil {
		return err
	}
	return checkRevoke(c, &tool.RevokeParams{Grants: p.Grants, Saved: p.Saved})
}

func checkRevoke(c *Call, p *tool.RevokeParams) error {
	if err := p.Grants.Check(); err != nil || p.Grants.Len() == 0 {
		return err
	}
	c.Detail["target"], c.Detail["saved"] = redact.Text(describeGrants(p.Grants)), p.Saved
	return nil
}

func checkKeyEnv(_ *Call, p *tool.ReloadParams) error {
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

func (d *Dispatcher) allow(ctx context.Context, c *Call, p *tool.AllowParams) (any, error) {
	return d.changeGrants(ctx, c, d.session.Allow, session.Change{Grants: p.Grants, Saved: p.Saved, KeyEnv: p.KeyEnv})
}

func (d *Dispatcher) revoke(ctx context.Context, c *Call, p *tool.RevokeParams) (any, error) {
	return d.changeGrants(ctx, c, d.session.Revoke, session.Change{Grants: p.Grants, Saved: p.Saved})
}

func (d *Dispatcher) changeGrants(ctx context.Context, c *Call, apply func(context.Context, session.Change) ([]spec.Notice, error), change session.Change) (_ any, err error) {
	changes := change.Grants.Len() > 0
	if err = d.admit(c, changes); err == nil && changes {
		c.Notices, err = apply(ctx, change)
	}
	if err != nil {
		return nil, err
	}
	value := d.network().Egress()
	value.Granted, value.Notices = d.session.Granted(), c.Notices
	value.Policy = append([]spec.EgressEntry{}, value.Granted.Policy.EgressAllow...)
	value.Session = append([]spec.EgressEntry{}, value.Granted.Session.EgressAllow...)
	return value, nil
}

func (d *Dispatcher) reload(ctx context.Context, c *Call, p *tool.ReloadParams) (any, error) {
	if err := d.admit(c, true); err != nil {
		return nil, err
	}
	value, err := d.session.Reload(ctx, p.KeyEnv)
	if err != nil {
		return nil, err
	}
	c.Detail["target"] = strings.Join(value.Applied, " ")
	return value, nil
}

// watchUnsigned tells a command's caller of commits that the user would have signed.
func (d *Dispatcher) watchUnsigned(_ context.Context, c *Call, how change) (func(), error) {
	if how == byFileTool {
		return func() {}, nil
	}
	notices := d.session.WatchUnsigned()
	return func() { c.Notices = append(c.Notices, notices()...) }, nil
}
