package setup

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/host"
	"realm/spec"
)

// HostCommand is `realmctl host`.
func HostCommand(a *base.App) *cobra.Command {
	return base.Parent("host", "Register Realm with a program that will start it, or undo that",
		hostChangeCommand(a, "install", "Register Realm in a host's configuration, keeping the rest of it", host.Host.Install),
		hostChangeCommand(a, "uninstall", "Remove Realm from a host's configuration", host.Host.Uninstall),
	)
}

func hostChangeCommand(a *base.App, verb, short string, plan func(host.Host, host.Paths) (*host.Change, error)) *cobra.Command {
	var dryRun bool
	names := strings.Join(host.Names(), "|")
	c := &cobra.Command{
		Use: verb + " " + names, Short: short, ValidArgs: host.Names(), Args: cobra.ExactArgs(1),
		Example: "  realmctl host " + verb + " claude\n  realmctl host " + verb + " codex --dry-run",
		RunE: func(_ *cobra.Command, args []string) error {
			h, err := host.Find(args[0])
			if err != nil {
				return base.UsageError("the host must be one of " + names)
			}
			paths, err := hostPaths(a)
			if err != nil {
				return err
			}
			change, err := plan(h, paths)
			if err == nil && !dryRun {
				err = change.Apply()
			}
			if err != nil {
				return err
			}
			result := hostResult{change, dryRun}
			return a.Report(result, result.describe)
		},
	}
	c.Flags().BoolVar(&dryRun, "dry-run", false, "show what would change, and change nothing")
	return c
}

func hostPaths(a *base.App) (p host.Paths, err error) {
	if a.Options.Fork != "" {
		return p, base.UsageError("a host's registration serves every workspace, and so no one fork; have the host run `realmctl mcp --fork NAME`")
	}
	target, err := a.Options.Resolve()
	if err != nil {
		return p, err
	}
	p.Policy, p.StateDir = target.Policy, target.StateDir
	if p.Home, err = os.UserHomeDir(); err != nil {
		return p, spec.Errorf(spec.NotFound, "cannot find the home folder").WithHint("set HOME")
	}
	p.Realmctl, err = os.Executable()
	return p, err
}

type hostResult struct {
	*host.Change
	DryRun bool `json:"dryRun"`
}

func (r hostResult) describe() {
	switch {
	case r.Action == host.None:
		base.Say("%s needs no change", r.File)
	case r.DryRun:
		base.Say("would %s %s", r.Action, r.File)
	default:
		base.Say("%sd %s", r.Action, r.File)
	}
	if r.Command != nil {
		base.Say("%s runs: %s", r.Host, strings.Join(r.Command, " "))
		for line := range strings.SplitSeq("\n"+r.Advice, "\n") {
			base.Say("%s", line)
		}
	}
}
