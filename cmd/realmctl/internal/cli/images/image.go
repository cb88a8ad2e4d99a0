// Package images has the commands for the store of images, which need no session.
package images

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/realmimage"
	"realm/cmd/realmctl/internal/text"
	"realm/internal/imagestore"
	"realm/internal/outside"
	"realm/spec"
)

// Command is `realmctl image`.
func Command(a *base.App) *cobra.Command {
	return base.Parent("image", "Pull, list and remove the images that sessions run on", pullCommand(a), listCommand(a), pruneCommand(a))
}

// pullReport is what pull prints under --json.
type pullReport struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	ID     string `json:"id"`
	// Previous is the digest that the name was pinned to before, if any.
	Previous string `json:"previousDigest,omitempty"`
}

func pullCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "pull [IMAGE]", Short: "Fetch an image, and pin its name to what it is now", Args: cobra.MaximumNArgs(1),
		Long: "Fetches the policy's image for this workspace, or the one named: a reference, an OCI layout or a saved archive.\n" +
			"Sessions that start from now on use what it finds, in every workspace that names the image, until the next pull.",
		Example: "  realmctl image pull\n  realmctl image pull registry.example.com/team/dev:3\n  realmctl image pull ~/images/dev.tar",
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			file, err := spec.LoadPolicy(target.Policy)
			if err != nil {
				return err
			}
			policy := file.For(target.Workspace)
			report := pullReport{Name: policy.Image}
			if len(args) > 0 {
				report.Name = absolute(args[0])
			}
			if report.Name == "" {
				return base.UsageError("name an image, or set image in the policy")
			}
			if err := target.PrepareStateDir(); err != nil {
				return err
			}
			before := imagestore.In(target.StateDir).Pins()
			user := outside.Runner{}
			if policy.Grants(target.Workspace) {
				user = outside.For(target.Workspace, &policy)
			}
			pin, err := realmimage.Pull(cmd.Context(), user, target.StateDir, report.Name, false)
			if err != nil {
				return err
			}
			report.Digest, report.ID = pin.Digest, pin.ID
			for _, old := range before {
				if old.FullName == pin.FullName {
					report.Previous = old.Digest
				}
			}
			return a.Report(report, report.describe)
		},
	}
}

// absolute spells out a path that was given from the current folder.
func absolute(image string) string {
	path, local := spec.ImagePath(image)
	if info, err := os.Stat(image); err == nil && info.Mode().IsRegular() && strings.Contains(image, ".t") {
		local = true
	}
	if whole, err := filepath.Abs(path); err == nil && local && !filepath.IsAbs(path) {
		return strings.TrimSuffix(image, path) + whole
	}
	return image
}

func (r pullReport) describe() {
	switch r.Previous {
	case "":
		base.Say("%s is pinned to %s", r.Name, r.Digest)
	case r.Digest:
		base.Say("%s is still %s", r.Name, r.Digest)
	default:
		base.Say("%s is now pinned to %s, in place of %s", r.Name, r.Digest, short(r.Previous))
		base.Say("a session that is live keeps the old image until `realmctl down`")
	}
}

// short keeps twelve digits, as engines do.
func short(digest string) string { return digest[:min(len(digest), len("sha256:")+12)] }

func nameOf(l imagestore.Listed) string {
	return cmp.Or(l.Name, fmt.Sprintf("(replaced, id %.12s)", l.ID))
}

func listCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the images that have been pulled", Args: cobra.NoArgs,
		Example: "  realmctl image list",
		RunE: func(*cobra.Command, []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			images := imagestore.In(target.StateDir).List()
			return a.Report(images, func() {
				rows := [][]string{{"IMAGE", "DIGEST", "SIZE", "PULLED", "SESSION"}}
				for _, l := range images {
					row := []string{nameOf(l), cmp.Or(short(l.Digest), "-"), text.Bytes(l.Bytes), "-", ""}
					if !l.PulledAt.IsZero() {
						row[3] = l.PulledAt.Local().Format(time.DateTime)
					}
					if l.Live {
						row[4] = "live"
					}
					rows = append(rows, row)
				}
				base.Table(rows)
			})
		},
	}
}
