package grants

import (
	"context"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/policyfile"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// policyInUse returns the target with the policy that its session runs under,
// if there is one.
func policyInUse(ctx context.Context, a *base.App) (client.Target, error) {
	target, err := a.Options.Resolve()
	if err != nil || a.Options.Policy != "" {
		return target, err
	}
	status := tool.Status{PolicyPath: target.Policy}
	_, err = callLive(ctx, a, "status", nil, &status)
	target.Policy = status.PolicyPath
	return target, err
}

// saveGrants writes to the policy what edit makes of the workspace's grants. apply gives them to the
// live session just before the file is replaced, so if the session refuses them, nothing is saved.
func saveGrants(ctx context.Context, a *base.App, edit func(have spec.Grants) (spec.Grants, error), apply func() error) (path string, err error) {
	target, err := policyInUse(ctx, a)
	if err != nil {
		return "", err
	}
	return target.Policy, policyfile.Edit(target.Policy, func(doc *policyfile.Object, file *spec.PolicyFile) error {
		// With no policy, `realmctl run` grants the current folder. A new file with no
		// workspaceRoots would end that.
		if file.Missing {
			return spec.Errorf(spec.PolicyDenied, "there is no policy at %s to save to", file.Path).WithHint("run `realmctl init` first")
		}
		policy := file.For(target.Workspace)
		want, err := edit(policy.Granted())
		if err != nil {
			return err
		}
		added := want.Beyond(policy.Granted())
		// Grants other than hosts are saved in the workspace's own entry, which has no effect
		// unless the policy grants the folder.
		if added.Len() > len(added.EgressAllow) && !policy.Grants(target.Workspace) {
			return spec.Errorf(spec.PolicyDenied, "%s is not within any of the policy's workspaceRoots", target.Workspace).
				WithHint("go to the workspace that it is for, or run `realmctl init` here")
		}
		if len(added.Mounts) > 0 {
			if err := spec.Reserve(target.Policy, target.StateDir).CheckMounts(policy, target.Workspace, added.Mounts); err != nil {
				return err
			}
		}
		if err := policyfile.SetGrants(doc, file, target.Workspace, want); err != nil {
			return err
		}
		return apply()
	})
}
