package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"realm/shim/client"
)

func (a *app) pruneCommand() *cobra.Command {
	var p client.Prune
	c := &cobra.Command{
		Use: "prune", Short: "Free the caches in private homes", Args: cobra.NoArgs,
		Long: "Removes the download and build caches from every workspace's private home, or with --workspace from one.\n" +
			"A home whose session is live is left alone.",
		Example: "  realmctl prune --dry-run\n  realmctl prune --home --workspace ~/src/app",
		RunE: func(*cobra.Command, []string) error {
			target, err := a.options.Resolve()
			if err != nil {
				return err
			}
			p.OnlyThis = a.options.Workspace != ""
			homes, err := target.Prune(p)
			report := pruneReport{Homes: homes, DryRun: p.DryRun}
			for _, home := range homes {
				report.Bytes += home.Bytes
			}
			return cmp.Or(a.report(report, report.describe), err)
		},
	}
	c.Flags().BoolVar(&p.Home, "home", false, "remove all of the home, with the logins and programs in it")
	c.Flags().BoolVarP(&p.DryRun, "dry-run", "n", false, "only report what would be freed")
	return c
}

type pruneReport struct {
	Homes  []client.Pruned `json:"homes"`
	Bytes  int64           `json:"bytes"`
	DryRun bool            `json:"dryRun"`
}

func (r pruneReport) describe() {
	mebibytes := func(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
	var rows [][]string
	for _, home := range r.Homes {
		if workspace := cmp.Or(home.WorkspaceRoot, "(unknown workspace)"); home.Live {
			rows = append(rows, []string{workspace, "kept: its session is live; `realmctl down` there ends it"})
		} else if home.Bytes > 0 {
			rows = append(rows, []string{workspace, mebibytes(home.Bytes)})
		}
	}
	table(rows)
	if r.DryRun {
		say("would free %s", mebibytes(r.Bytes))
	} else {
		say("freed %s", mebibytes(r.Bytes))
	}
}
