package grants

import (
	"context"
	"maps"
	"slices"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/internal/outside"
	"realm/internal/registry"
	"realm/spec"
)

// withPackages adds the registries of the user's package managers to grants.
func withPackages(ctx context.Context, a *base.App, grants spec.Grants, private bool) (spec.Grants, []spec.Notice, error) {
	target, err := policyInUse(ctx, a)
	if err != nil {
		return grants, nil, err
	}
	file, err := spec.LoadPolicy(target.Policy)
	if err != nil {
		return grants, nil, err
	}
	state, err := Egress(ctx, a)
	if err != nil {
		return grants, nil, err
	}
	policy := file.For(target.Workspace)
	policy.Mounts = slices.Concat(policy.Mounts, inForce(state.Granted).Mounts, grants.Mounts)
	found, notices := registry.Find(ctx, outside.For(target.Workspace, &policy))
	if len(found.EgressAllow)+len(found.HostPorts) == 0 {
		base.ShowNotices(notices)
		return grants, nil, spec.Errorf(spec.NotFound, "no package manager on your PATH names a registry").
			WithHint("run the install inside, then see what it was refused with `realmctl allow --denied`")
	}
	for i := range found.EgressAllow {
		found.EgressAllow[i].Private = found.EgressAllow[i].Private || private
	}
	// What the user has written in the policy stands.
	maps.DeleteFunc(found.Env, func(name, value string) bool { return policy.Env[name] != "" && policy.Env[name] != value })
	return grants.Plus(found), notices, nil
}
