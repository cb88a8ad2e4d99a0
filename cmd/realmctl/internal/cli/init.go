package cli

import (
	"os"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/policyfile"
	"realm/shim/client"
	"realm/spec"
)

// grant is what init reports.
type grant struct {
	PolicyPath    string `json:"policyPath"`
	WorkspaceRoot string `json:"workspaceRoot"`
	// Created says that the policy is new, and Added that the workspace is new to it.
	Created bool `json:"created"`
	Added   bool `json:"added"`
}

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init", Short: "Grant this folder in the policy", Args: cobra.NoArgs,
		Long:    "Adds the folder to the policy's workspaceRoots and prints what it granted. A new policy is fail-closed and allows scripts.",
		Example: "  cd ~/src/app && realmctl init",
		RunE: func(*cobra.Command, []string) error {
			target, err := a.options.Resolve()
			if err != nil {
				return err
			}
			g, err := grantWorkspace(target)
			if err != nil {
				return err
			}
			return a.report(g, g.describe)
		},
	}
}

func grantWorkspace(target client.Target) (*grant, error) {
	if info, err := os.Stat(target.Workspace); err != nil || !info.IsDir() {
		return nil, spec.Errorf(spec.WorkspaceInvalid, "%s is not a folder", target.Workspace)
	}
	if err := spec.Reserve(target.Policy, target.StateDir).CheckWorkspace(target.Workspace); err != nil {
		return nil, err
	}
	g := &grant{PolicyPath: target.Policy, WorkspaceRoot: target.Workspace}
	return g, policyfile.Edit(target.Policy, func(doc *policyfile.Object, file *spec.PolicyFile) error {
		if g.Created = file.Missing; g.Created {
			if err := doc.Set("mode", spec.FailClosed); err != nil {
				return err
			}
			if err := doc.Set("shellEnabled", true); err != nil {
				return err
			}
		}
		policy := file.For(target.Workspace)
		if g.Added = !policy.Grants(target.Workspace); !g.Added {
			return nil
		}
		return policyfile.Where(doc, file, target.Workspace, "workspaceRoots", func(o *policyfile.Object) error {
			return o.Append("workspaceRoots", target.Workspace)
		})
	})
}

func (g *grant) describe() {
	if g.Created {
		say("created %s: fail-closed, scripts allowed, no network", g.PolicyPath)
	}
	if g.Added {
		say("granted %s: read and write", g.WorkspaceRoot)
	} else {
		say("%s is already granted in %s", g.WorkspaceRoot, g.PolicyPath)
	}
}
