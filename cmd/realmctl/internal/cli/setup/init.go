// Package setup has the commands that prepare a project or a machine, and check them.
package setup

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/policyfile"
	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/spec"
)

// Grant is what init reports.
type Grant struct {
	PolicyPath    string `json:"policyPath"`
	WorkspaceRoot string `json:"workspaceRoot"`
	// Created says that the policy is new, and Added that the workspace is new to it.
	Created bool `json:"created"`
	Added   bool `json:"added"`
	project
	// Limits is nil unless the policy is new.
	Limits *spec.Limits `json:"limits,omitempty"`
	// Tools is nil unless PATH was searched.
	Tools *toolchainGrant `json:"tools,omitempty"`
}

// InitCommand is `realmctl init`.
func InitCommand(a *base.App) *cobra.Command {
	var toolchains bool
	var dev devcontainerFlags
	c := &cobra.Command{
		Use: "init", Short: "Grant this folder in the policy", Args: cobra.NoArgs,
		Long: "Adds the folder to the policy's workspaceRoots and prints what it granted. That includes what git and the project's interpreters need from outside it.\n" +
			"A new policy is fail-closed, allows scripts, has limits that suit this machine, and mounts the toolchains on your PATH read-only.",
		Example: "  cd ~/src/app && realmctl init\n  realmctl init --toolchains    after installing or removing one\n  realmctl init --devcontainer  take the project's image, variables and set-up",
		RunE: func(c *cobra.Command, _ []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			if dev.wanted {
				return initDevcontainer(c.Context(), a, target, dev, toolchains)
			} else if dev != (devcontainerFlags{}) {
				return base.UsageError("--config, --yes and --dry-run go with --devcontainer")
			}
			if !c.Flags().Changed("toolchains") {
				toolchains = IsGone(target.Policy)
			}
			g, err := GrantWorkspace(target, toolchains)
			if err != nil {
				return err
			}
			return a.Report(g, g.Describe)
		},
	}
	c.Flags().BoolVar(&toolchains, "toolchains", false, "grant the toolchains on PATH (default: only in a new policy, without --devcontainer)")
	c.Flags().BoolVar(&dev.wanted, "devcontainer", false, "show what Realm can take from the project's devcontainer.json, and take it if you agree")
	c.Flags().StringVar(&dev.config, "config", "", "with --devcontainer: the `file`, if it is not the only one or not in a usual place")
	c.Flags().BoolVarP(&dev.yes, "yes", "y", false, "with --devcontainer: do not ask")
	c.Flags().BoolVarP(&dev.dryRun, "dry-run", "n", false, "with --devcontainer: only show")
	return c
}

func checkGrantable(target client.Target) error {
	if info, err := os.Stat(target.Workspace); err != nil || !info.IsDir() {
		return spec.Errorf(spec.WorkspaceInvalid, "%s is not a folder", target.Workspace)
	}
	return spec.Reserve(target.Policy, target.StateDir).CheckWorkspace(target.Workspace)
}

// GrantWorkspace adds the workspace to the policy, with what it needs from outside itself.
func GrantWorkspace(target client.Target, toolchains bool) (*Grant, error) {
	if err := checkGrantable(target); err != nil {
		return nil, err
	}
	reserved := spec.Reserve(target.Policy, target.StateDir)
	g := &Grant{PolicyPath: target.Policy, WorkspaceRoot: target.Workspace}
	if toolchains {
		g.Tools = findToolchains(reserved, target.Workspace)
	}
	return g, policyfile.Edit(target.Policy, func(doc *policyfile.Object, file *spec.PolicyFile) (err error) {
		if g.Created = file.Missing; g.Created {
			g.Limits = new(limitsFor(thisMachine()))
			err = errors.Join(doc.Set("mode", spec.FailClosed), doc.Set("shellEnabled", true), doc.Set("envFiles", spec.EnvStandIn), doc.Set("limits", g.Limits))
		}
		policy := file.For(target.Workspace)
		if g.Added = !policy.Grants(target.Workspace); g.Added {
			err = errors.Join(err, policyfile.Where(doc, file, target.Workspace, "workspaceRoots", func(o *policyfile.Object) error {
				return o.Append("workspaceRoots", target.Workspace)
			}))
		}
		if g.Tools != nil {
			err = errors.Join(err, g.Tools.record(doc, file, target.Workspace))
		}
		g.project = examineProject(reserved, target.Workspace, &policy)
		return errors.Join(err, g.record(doc, file, target.Workspace))
	})
}

// Describe prints what was granted.
func (g *Grant) Describe() {
	if g.Created {
		base.Say("created %s: fail-closed, scripts allowed, no network", g.PolicyPath)
		base.Say("limits: %s of memory, %v CPUs, %d processes", text.Bytes(g.Limits.MemoryBytes), g.Limits.CPUs, g.Limits.Pids)
		base.Say(".env files: commands see their names, with stand-ins for what may be secret")
	}
	if g.Added {
		base.Say("granted %s: read and write", g.WorkspaceRoot)
	} else {
		base.Say("%s is already granted in %s", g.WorkspaceRoot, g.PolicyPath)
	}
	g.describe()
	if g.Tools != nil {
		g.Tools.describe()
	}
	if !g.Created && (g.GitDir != "" || len(g.Needs) > 0 || g.Tools != nil) {
		base.Say("a live session keeps its mounts until `realmctl reload`")
	}
}
