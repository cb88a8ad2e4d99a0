package sessions

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// PruneCommand is `realmctl prune`.
func PruneCommand(a *base.App) *cobra.Command {
	var p client.Prune
	c := &cobra.Command{
		Use: "prune", Short: "Free the caches in private homes", Args: cobra.NoArgs,
		Long: "Removes the download and build caches from every workspace's private home, or with --workspace from one.\n" +
			"A home whose session is live is left alone. It also names the forks and policy entries whose workspace is gone, and keeps them.",
		Example: "  realmctl prune --dry-run\n  realmctl prune --home --workspace ~/src/app",
		RunE: func(*cobra.Command, []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			p.OnlyThis = a.Options.Workspace != "" || a.Options.Fork != ""
			homes, err := target.Prune(p)
			orphans, leftovers, forkErr := target.PruneForks(p)
			report := pruneReport{Homes: homes, Bytes: leftovers, DryRun: p.DryRun, OrphanedForks: orphans, OrphanedEntries: orphanedEntries(target, p.OnlyThis)}
			for _, home := range homes {
				report.Bytes += home.Bytes
			}
			return cmp.Or(a.Report(report, report.describe), err, forkErr)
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
	// These have a workspace that is gone.
	OrphanedForks   []tool.Fork `json:"orphanedForks"`
	OrphanedEntries []string    `json:"orphanedPolicyEntries"`
}

// orphanedEntries returns the roots and the workspaces that the policy names, and that are not there.
func orphanedEntries(target client.Target, onlyThis bool) []string {
	gone := []string{}
	file, err := spec.LoadPolicy(target.Policy)
	if err != nil {
		base.Warn("the policy was not searched: "+spec.Classify(err, spec.Internal).Reason, "")
		return gone
	}
	paths := slices.Clone(file.Base.WorkspaceRoots)
	for path, policy := range file.Workspaces {
		paths = append(append(paths, path), policy.WorkspaceRoots...)
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && (!onlyThis || spec.Resolve(path) == target.Workspace) {
			gone = append(gone, path)
		}
	}
	return gone
}

func (r pruneReport) describe() {
	mebibytes := func(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
	var rows [][]string
	for _, home := range r.Homes {
		if workspace := (client.Target{Workspace: cmp.Or(home.WorkspaceRoot, "(unknown workspace)"), Fork: home.Fork}).String(); home.Live {
			rows = append(rows, []string{workspace, "kept: its session is live; `realmctl down` there ends it"})
		} else if home.Bytes > 0 {
			rows = append(rows, []string{workspace, mebibytes(home.Bytes)})
		}
	}
	base.Table(rows)
	for _, f := range r.OrphanedForks {
		base.Say("%s is gone, and its fork %s is kept in %s", f.WorkspaceRoot, f.Name, f.Path)
	}
	if len(r.OrphanedForks) > 0 {
		base.Say("remove a fork with `realmctl fork drop --force NAME --workspace FOLDER`")
	}
	for _, path := range r.OrphanedEntries {
		base.Say("%s is gone, and the policy still names it", path)
	}
	if r.DryRun {
		base.Say("would free %s", mebibytes(r.Bytes))
	} else {
		base.Say("freed %s", mebibytes(r.Bytes))
	}
}
