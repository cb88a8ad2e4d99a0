package sessions

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/internal/hint"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// PruneCommand is `realmctl prune`.
func PruneCommand(a *base.App) *cobra.Command {
	var p client.Prune
	c := &cobra.Command{
		Use: "prune", Short: "Free the caches in private homes, and those of packages and builds", Args: cobra.NoArgs,
		Long: "Removes the download and build caches from every workspace's private home, or with --workspace from one.\n" +
			"It also removes the downloads of added packages, and the archives of dev containers' builds. Sessions need neither.\n" +
			"A home whose session is live is left alone. It names the forks, packages and policy entries whose workspace is gone, and keeps them.",
		Example: "  realmctl prune --dry-run\n  realmctl prune --home --workspace ~/src/app",
		RunE: func(*cobra.Command, []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			p.OnlyThis = a.Options.Workspace != "" || a.Options.Fork != ""
			homes, err := target.Prune(p)
			orphans, leftovers, forkErr := target.PruneForks(p)
			report := pruneReport{Homes: homes, Bytes: leftovers, DryRun: p.DryRun, OrphanedForks: orphans, OrphanedPackages: []string{}, OrphanedEntries: orphanedEntries(target, p.OnlyThis)}
			for _, home := range homes {
				report.Bytes += home.Bytes
			}
			systemErr := report.pruneSystems(target, p)
			return cmp.Or(a.Report(report, report.describe), err, forkErr, systemErr)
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
	// Bytes includes these two.
	PackageBytes int64 `json:"packageBytes"`
	BuildBytes   int64 `json:"buildBytes"`
	// The forks, packages and policy entries whose workspace is gone.
	OrphanedForks    []tool.Fork `json:"orphanedForks"`
	OrphanedPackages []string    `json:"orphanedPackages"`
	OrphanedEntries  []string    `json:"orphanedPolicyEntries"`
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
		if isGone(path) && (!onlyThis || spec.Resolve(path) == target.Workspace) {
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
	if r.PackageBytes > 0 {
		rows = append(rows, []string{"downloads of packages", mebibytes(r.PackageBytes)})
	}
	if r.BuildBytes > 0 {
		rows = append(rows, []string{"builds of dev containers", mebibytes(r.BuildBytes)})
	}
	base.Table(rows)
	for _, path := range r.OrphanedPackages {
		base.Say("%s is gone, and its packages are kept; remove them with `realmctl packages remove --all --workspace %s`", path, hint.Path(path))
	}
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
