package images

import (
	"cmp"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/text"
	"realm/internal/imagestore"
	"realm/spec"
)

type pruneReport struct {
	imagestore.Pruned
	DryRun bool `json:"dryRun"`
}

func pruneCommand(a *base.App) *cobra.Command {
	var all bool
	var report pruneReport
	c := &cobra.Command{
		Use: "prune", Short: "Remove the images that the policy does not name", Args: cobra.NoArgs,
		Long:    "Removes each image that the policy names for no workspace, and each that a later pull has replaced.\nAn image that a session runs on is always kept.",
		Example: "  realmctl image prune --dry-run\n  realmctl image prune --all",
		RunE: func(*cobra.Command, []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			var keep []string
			if !all {
				if keep, err = namedIn(target.Policy); err != nil {
					return err
				}
			}
			if err := target.PrepareStateDir(); err != nil {
				return err
			}
			store, err := imagestore.In(target.StateDir).Write(func() { base.Warn("waiting for a pull to end", "") })
			if err != nil {
				return err
			}
			report.Pruned, err = store.Prune(keep, report.DryRun)
			store.Close()
			return cmp.Or(a.Report(report, report.describe), err)
		},
	}
	c.Flags().BoolVar(&all, "all", false, "also remove those that the policy names, with their pins")
	c.Flags().BoolVarP(&report.DryRun, "dry-run", "n", false, "only report what would be freed")
	return c
}

func namedIn(policy string) ([]string, error) {
	file, err := spec.LoadPolicy(policy)
	if err != nil {
		return nil, err
	}
	names := []string{file.Base.Image}
	for _, p := range file.Workspaces {
		names = append(names, p.Image)
	}
	return names, nil
}

func (r pruneReport) describe() {
	var rows [][]string
	for _, l := range r.Removed {
		rows = append(rows, []string{nameOf(l), text.Bytes(l.Bytes)})
	}
	for _, l := range r.Live {
		rows = append(rows, []string{nameOf(l), "kept: a session runs on it"})
	}
	if base.Table(rows); r.DryRun {
		base.Say("would free %s", text.Bytes(r.Bytes))
	} else {
		base.Say("freed %s", text.Bytes(r.Bytes))
	}
}
