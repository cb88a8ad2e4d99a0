package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/host"
	"realm/spec"
)

func (a *app) hostCommand() *cobra.Command {
	return parent("host", "Register Realm with a program that will start it, or undo that",
		a.hostChangeCommand("install", "Register Realm in a host's configuration, keeping the rest of it", host.Host.Install),
		a.hostChangeCommand("uninstall", "Remove Realm from a host's configuration", host.Host.Uninstall),
	)
}

func (a *app) hostChangeCommand(verb, short string, plan func(host.Host, host.Paths) (*host.Change, error)) *cobra.Command {
	var dryRun bool
	names := strings.Join(host.Names(), "|")
	c := &cobra.Command{
		Use: verb + " " + names, Short: short, ValidArgs: host.Names(), Args: cobra.ExactArgs(1),
		Example: "  realmctl host " + verb + " claude\n  realmctl host " + verb + " codex --dry-run",
		RunE: func(_ *cobra.Command, args []string) error {
			h, err := host.Find(args[0])
			if err != nil {
				return usageError("the host must be one of " + names)
			}
			paths, err := a.hostPaths()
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
			return a.report(result, result.describe)
		},
	}
	c.Flags().BoolVar(&dryRun, "dry-run", false, "show what would change, and change nothing")
	return c
}

func (a *app) hostPaths() (p host.Paths, err error) {
	if a.options.Fork != "" {
		return p, usageError("a host's registration serves every workspace, and so no one fork; have the host run `realmctl mcp --fork NAME`")
	}
	target, err := a.options.Resolve()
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
		say("%s needs no change", r.File)
	case r.DryRun:
		say("would %s %s", r.Action, r.File)
	default:
		say("%sd %s", r.Action, r.File)
	}
	if r.Command != nil {
		say("%s runs: %s", r.Host, strings.Join(r.Command, " "))
		for line := range strings.SplitSeq("\n"+r.Advice, "\n") {
			say("%s", line)
		}
	}
}
