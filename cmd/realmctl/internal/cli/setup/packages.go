package setup

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/debian"
	"realm/cmd/realmctl/internal/realmimage"
	"realm/cmd/realmctl/internal/text"
	"realm/internal/dirlock"
	"realm/internal/imagestore"
	"realm/internal/outside"
	"realm/internal/packages"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// PackagesCommand is `realmctl packages`.
func PackagesCommand(a *base.App) *cobra.Command {
	return base.Parent("packages", "Add Debian packages to this workspace's sandbox", packagesAdd(a), packagesRemove(a), packagesList(a))
}

func packagesAdd(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "add [NAME[=VERSION]...]", Short: "Add packages and their dependencies, with no root",
		Long: "Has the host's apt fetch the packages, and shows them in this workspace's sandbox and its forks, live ones too. The host does not change, and no maintainer script is run.\n" +
			"Those added before are brought up to date, which is all that it does with no name.",
		Example: "  realmctl packages add jq libpq-dev",
		RunE: func(c *cobra.Command, names []string) error {
			for _, name := range names {
				if err := debian.CheckName(name); err != nil {
					return err
				}
			}
			return changePackages(c.Context(), a, true, func(had packages.Record) ([]string, error) {
				wanted := had.Wanted
				for _, name := range names {
					wanted = append(without(wanted, name), name)
				}
				if len(wanted) == 0 {
					return nil, base.UsageError("name a package")
				}
				return wanted, nil
			})
		},
	}
}

func without(wanted []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(w string) bool { return debian.Unversioned(w) == debian.Unversioned(name) })
}

func packagesRemove(a *base.App) *cobra.Command {
	var all bool
	c := &cobra.Command{
		Use: "remove NAME... | --all", Short: "Take packages away, with the dependencies that no other needs",
		Example: "  realmctl packages remove jq",
		RunE: func(c *cobra.Command, names []string) error {
			if all == (len(names) > 0) {
				return base.UsageError("name packages, or pass --all")
			}
			return changePackages(c.Context(), a, false, func(had packages.Record) ([]string, error) {
				if all {
					return nil, nil
				}
				wanted := had.Wanted
				for _, name := range names {
					if len(without(had.Wanted, name)) == len(had.Wanted) {
						return nil, spec.Errorf(spec.NotFound, "%.80q was not added by name", name).
							WithHint("see `realmctl packages list`; a dependency goes with the last package that needs it")
					}
					wanted = without(wanted, name)
				}
				return wanted, nil
			})
		},
	}
	c.Flags().BoolVar(&all, "all", false, "remove every package")
	return c
}

func packagesList(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the added packages, and which have scripts that were not run", Args: cobra.NoArgs,
		Example: "  realmctl packages list",
		RunE: func(*cobra.Command, []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			target.Fork = ""
			record, err := packages.At(target.StateDir, target.Key()).Read()
			if err != nil {
				return err
			}
			report := reportPackages(record, record)
			return a.Report(report, report.list)
		},
	}
}

// changePackages gives the workspace the packages that choose names.
func changePackages(ctx context.Context, a *base.App, update bool, choose func(had packages.Record) ([]string, error)) error {
	target, err := a.Options.Resolve()
	if err != nil {
		return err
	}
	if target.Fork != "" {
		return spec.Errorf(spec.PolicyDenied, "a fork has the packages of its workspace, and none of its own").WithHint("leave out --fork to change them for the workspace and all its forks")
	}
	if err := target.PrepareStateDir(); err != nil {
		return err
	}
	store := packages.At(target.StateDir, target.Key())
	lock, err := dirlock.Take(packages.Dir(target.StateDir), func() { base.Warn("waiting for another change of packages", "") })
	if err != nil {
		return spec.Classify(err, spec.StateUnusable)
	}
	defer lock.Close()
	had, err := store.Read()
	if err != nil {
		return err
	}
	wanted, err := choose(had)
	if err != nil {
		return err
	}
	progress := text.NewLines(os.Stderr)
	in := debian.Installer{Store: store, Workspace: target.Workspace, Progress: progress}
	// Removing the last package skips findSystem, so it works even if the workspace, its policy or apt is broken.
	if len(wanted) > 0 {
		release, err := findSystem(ctx, target, &in)
		if err != nil {
			return err
		}
		defer release()
	}
	slices.Sort(wanted)
	now, conflicts, err := in.Set(ctx, wanted, update)
	if progress.Flush(); err != nil {
		return spec.Classify(err, spec.IOFailed)
	}
	report := reportPackages(had, now)
	report.Conflicts, report.Sessions = conflicts, tellSessions(ctx, target)
	return a.Report(report, report.describe)
}

// findSystem gives the installer the policy, and the root of the system that the
// policy names. If that is an image, no prune removes it until release is called.
func findSystem(ctx context.Context, target client.Target, in *debian.Installer) (release func(), err error) {
	if err := checkGrantable(target); err != nil {
		return nil, err
	}
	file, err := spec.LoadPolicy(target.Policy)
	if err != nil {
		return nil, err
	}
	in.Policy, in.Root = new(file.For(target.Workspace)), "/"
	if in.Policy.Rootfs != "" {
		in.Root = spec.Resolve(in.Policy.Rootfs)
	}
	if in.Policy.Image == "" {
		return func() {}, nil
	}
	if _, err := realmimage.Pull(ctx, outside.For(target.Workspace, in.Policy), target.StateDir, in.Policy.Image, true); err != nil {
		return nil, err
	}
	image, err := imagestore.In(target.StateDir).Open(in.Policy.Image)
	if err != nil {
		return nil, err
	}
	in.Root = image.Root
	return image.Close, nil
}

// tellSessions has the live sessions of the workspace and its forks show the change.
func tellSessions(ctx context.Context, target client.Target) (told []toldSession) {
	names := []string{""}
	for _, f := range target.Forks() {
		names = append(names, f.Name)
	}
	for _, target.Fork = range names {
		c, err := target.Connect()
		if err == nil {
			err = tellSession(ctx, c)
			c.Close()
		}
		if err == nil {
			told = append(told, toldSession{Fork: target.Fork, Applied: true})
		} else if spec.CodeOf(err) != spec.RealmUnbound {
			e := spec.Classify(err, spec.Internal)
			told = append(told, toldSession{Fork: target.Fork, Reason: e.Reason, Hint: e.Hint})
		}
	}
	return told
}

// tellSession has a session show the workspace's packages anew. If they had kept its
// sandbox from starting, it retries the start.
func tellSession(ctx context.Context, c *client.Client) error {
	if err := c.Call(ctx, base.UserRequest(packages.Tool, nil), nil); err != nil {
		return err
	}
	status, err := c.Status(ctx)
	if err != nil || status.State != tool.Error || !strings.Contains(status.Reason, "the workspace's packages") {
		return err
	}
	return c.Call(ctx, base.UserRequest("retry", nil), nil)
}
