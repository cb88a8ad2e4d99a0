// Package forks has the commands that make, compare, accept and drop forks.
package forks

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/cli/history"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// Command is `realmctl fork`.
func Command(a *base.App) *cobra.Command {
	c := base.Parent("fork", "Work on private copies of the workspace, and keep what you like",
		forkNewCommand(a), forkListCommand(a), forkDiffCommand(a), forkAcceptCommand(a), forkDropCommand(a))
	c.Long = "A fork is a copy of the workspace that commands see at the workspace's own path. Pass --fork NAME to any command to act on it.\n" +
		"Nothing that is done there reaches the workspace until you accept it."
	c.Example = "  realmctl fork new login\n  realmctl exec --fork login -- make test\n  realmctl fork diff login\n  realmctl fork accept login\n  realmctl fork drop login"
	return c
}

// Complete offers the names of the workspace's forks to a shell.
func Complete(a *base.App) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
		options := a.Options
		options.Fork = ""
		if target, err := options.Resolve(); err == nil {
			for _, f := range target.Forks() {
				names = append(names, f.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// onFork completes a command whose first argument names a fork, unless --fork does.
func onFork(a *base.App, c *cobra.Command, takesPaths bool, run func(ctx context.Context, target client.Target, paths []string) error) *cobra.Command {
	c.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return Complete(a)(cmd, args, typed)
	}
	c.RunE = func(cmd *cobra.Command, args []string) error {
		options := a.Options
		if options.Fork == "" && len(args) > 0 {
			options.Fork, args = args[0], args[1:]
		}
		if options.Fork == "" {
			return base.UsageError("name a fork, as `realmctl fork list` shows them")
		} else if len(args) > 0 && !takesPaths {
			return base.UsageError("name one fork only")
		}
		target, err := options.Resolve()
		if err != nil {
			return err
		}
		paths, err := base.ToolPaths(args, target.Workspace)
		if err != nil {
			return err
		}
		return run(cmd.Context(), target, paths)
	}
	return c
}

// inWorkspace runs do in the session of the workspace itself, which makes,
// compares and accepts its forks.
func inWorkspace(ctx context.Context, target client.Target, do func(*client.Client) error) error {
	target.Fork = ""
	c, err := target.Bind(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return do(c)
}

func forkNewCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "new NAME", Short: "Make a private copy of the workspace as it is", Args: cobra.MaximumNArgs(1),
		Long:    "Copies the workspace with its uncommitted, untracked and ignored files, but without credentials. The fork lasts until you drop it.",
		Example: "  realmctl fork new login",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && a.Options.Fork != "" {
				return base.UsageError("a fork is made of the workspace, and not of another fork")
			} else if len(args) == 0 && a.Options.Fork == "" {
				return base.UsageError("give the fork a name")
			}
			options := a.Options
			options.Fork = ""
			target, err := options.Resolve()
			if err != nil {
				return err
			}
			target.Fork = append(args, a.Options.Fork)[0]
			made, err := Make(cmd.Context(), target)
			if err != nil {
				return err
			}
			return a.Report(made, func() {
				base.Say("made the fork %s of %s", made.Name, made.WorkspaceRoot)
				history.ShowLeftOut(os.Stdout, "not copied", made.LeftOut, len(made.LeftOut))
				base.Say("work in it with --fork %s, as in `realmctl shell --fork %[1]s`", made.Name)
			})
		},
	}
}

// Make makes the fork that target names.
func Make(ctx context.Context, target client.Target) (made tool.Fork, err error) {
	err = inWorkspace(ctx, target, func(c *client.Client) error {
		return c.Call(ctx, base.UserRequest("fork_new", tool.ForkParams{Name: target.Fork}), &made)
	})
	return made, err
}

func forkDiffCommand(a *base.App) *cobra.Command {
	var params tool.ForkDiffParams
	var color string
	c := &cobra.Command{
		Use: "diff NAME [PATH...]", Short: "Show what a fork has changed, as a patch",
		Long:    "Prints a unified diff from the fork's starting point, and says where to open the fork. Ignored files are shown only if you name them.",
		Example: "  realmctl fork diff login\n  realmctl fork diff --stat --pending login\n  realmctl fork diff login src > login.patch",
	}
	c.Flags().BoolVar(&params.Stat, "stat", false, "list the changed paths without the patch")
	c.Flags().BoolVar(&params.Pending, "pending", false, "leave out what has been accepted")
	history.AddColorFlag(c, &color)
	return onFork(a, c, true, func(ctx context.Context, target client.Target, paths []string) error {
		if err := history.CheckColorFlag(color); err != nil {
			return err
		}
		params.Name, params.Paths = target.Fork, paths
		var result tool.ForkDiffResult
		if err := inWorkspace(ctx, target, func(c *client.Client) error {
			return history.StreamPatch(ctx, a, c, base.UserRequest("fork_diff", params), color, &result, &result.Patch)
		}); err != nil {
			return err
		}
		return a.Report(result, func() {
			if params.Stat {
				base.Table(history.ChangeRows(result.Changes, result.ChangeCounts))
				base.Say("%s; +%d -%d lines", history.DescribeCounts(result.ChangeCounts), result.Insertions, result.Deletions)
			}
			history.ShowLeftOut(os.Stderr, "not shown", result.LeftOut, len(result.LeftOut))
			base.Warn("to see the fork in an editor, open "+result.Path, "")
		})
	})
}

func forkDropCommand(a *base.App) *cobra.Command {
	var force bool
	c := &cobra.Command{
		Use: "drop NAME", Short: "End a fork's session and remove the fork",
		Long:    "Removes the fork with its home and history. It refuses if that would lose changes or commits that you have not accepted.",
		Example: "  realmctl fork drop login\n  realmctl fork drop --force login",
	}
	c.Flags().BoolVar(&force, "force", false, "also lose what has not been accepted")
	return onFork(a, c, false, func(ctx context.Context, target client.Target, _ []string) error {
		check := func() error { return checkAccepted(ctx, target) }
		if force {
			check = nil
		}
		if err := target.DropFork(ctx, check); err != nil {
			return err
		}
		return a.Report(map[string]any{"workspaceRoot": target.Workspace, "name": target.Fork, "dropped": true}, func() { base.Say("dropped %s", target) })
	})
}

// checkAccepted fails if dropping the fork would lose work, or if the fork cannot be compared with its workspace.
func checkAccepted(ctx context.Context, target client.Target) error {
	var f tool.Fork
	if err := inWorkspace(ctx, target, func(c *client.Client) error {
		return c.Call(ctx, base.UserRequest("fork_status", tool.ForkParams{Name: target.Fork}), &f)
	}); err != nil {
		return spec.Errorf(spec.UnacceptedWork, "cannot tell whether the fork %s has work that would be lost: %s", target.Fork, spec.Classify(err, spec.Internal).Reason).
			WithHint("put that right, or drop it all the same with --force")
	}
	work := describeWork(f)
	if len(f.LeftOut) > 0 {
		work += fmt.Sprintf("; of %q: %s", f.LeftOut[0].Path, f.LeftOut[0].Reason)
	}
	if work == noWork {
		return nil
	}
	refusal := spec.Errorf(spec.UnacceptedWork, "the fork %s has work that has not been accepted: %s", f.Name, work)
	if f.ChangeCounts == (tool.ChangeCounts{}) && f.Commits == 0 {
		return refusal.WithHint("copy what you need from %s, or lose it with --force", f.Path)
	}
	return refusal.WithHint("keep it with `realmctl fork accept %s`, or lose it with --force", f.Name)
}

const noWork = "none"

// describeWork words what has not been accepted of a fork.
func describeWork(f tool.Fork) string {
	var parts []string
	for _, part := range []struct {
		n    int
		what string
	}{{f.Added, "added"}, {f.Changed, "changed"}, {f.Deleted, "deleted"}, {f.Commits, commitsWord(f.Commits)}, {len(f.LeftOut), "left out"}} {
		if part.n > 0 {
			parts = append(parts, fmt.Sprint(part.n, " ", part.what))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), noWork)
}

func commitsWord(n int) string {
	if n == 1 {
		return "commit"
	}
	return "commits"
}
