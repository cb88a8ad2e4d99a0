package forks

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/cli/history"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

func forkAcceptCommand(a *base.App) *cobra.Command {
	var params tool.ForkAcceptParams
	var byHunk bool
	c := &cobra.Command{
		Use: "accept NAME [PATH...]", Short: "Merge a fork's work into the workspace",
		Long: "Merges the fork's changes with what you have done since, as one step that `realmctl undo` reverts. A conflict changes nothing.\n" +
			"Ignored files come only if you name them. The fork's commits arrive on the branch realm/NAME, and no branch of yours moves.",
		Example: "  realmctl fork accept login\n  realmctl fork accept login src/auth\n  realmctl fork accept --patch login\n  realmctl fork accept --markers login",
	}
	flags := c.Flags()
	flags.BoolVarP(&byHunk, "patch", "p", false, "ask about each hunk")
	flags.BoolVar(&params.Markers, "markers", false, "write conflicts into their files, between markers")
	flags.BoolVar(&params.Theirs, "theirs", false, "take the fork's whole file where there is a conflict, in place of all your edits to it")
	flags.BoolVar(&params.NoCommits, "no-commits", false, "leave the fork's commits behind")
	flags.BoolVar(&params.Again, "again", false, "also bring what was accepted before, and that you have reverted by hand")
	flags.BoolVarP(&params.DryRun, "dry-run", "n", false, "only show what would change")
	c.MarkFlagsMutuallyExclusive("markers", "theirs")
	return onFork(a, c, true, func(ctx context.Context, target client.Target, paths []string) error {
		if byHunk && a.JSON {
			return base.UsageError("--patch asks questions, and so does not go with --json")
		}
		params.Name, params.Paths = target.Fork, paths
		return inWorkspace(ctx, target, func(c *client.Client) (err error) {
			if byHunk {
				if params.Hunks, err = chooseHunks(ctx, c, params); err != nil {
					return err
				} else if len(params.Hunks) == 0 {
					base.Say("nothing was accepted")
					return nil
				}
			}
			return accept(ctx, a, c, params)
		})
	})
}

func accept(ctx context.Context, a *base.App, c *client.Client, params tool.ForkAcceptParams) error {
	var result *tool.ForkAcceptResult
	err := c.Call(ctx, base.UserRequest("fork_accept", params), &result)
	if result == nil {
		return err
	}
	done, refused := err == nil, spec.CodeOf(err) == spec.MergeConflict
	if done && len(result.Conflicts) > 0 {
		err = unresolved(result)
	}
	value := struct {
		*tool.ForkAcceptResult
		Error *spec.Error `json:"error,omitempty"`
	}{ForkAcceptResult: result}
	if err != nil {
		value.Error = spec.Classify(err, spec.Internal)
	}
	return cmp.Or(err, a.Report(value, func() {
		if !refused {
			base.Table(history.ChangeRows(result.Changes, result.ChangeCounts))
		}
		// The list is never cut short, since the user has to resolve every conflict.
		for _, conflict := range result.Conflicts {
			base.Say("conflict: %s (%s)", conflict.Path, conflict.Reason)
		}
		if done {
			showAccepted(result)
		}
	}))
}

// unresolved is the error for conflicts after --dry-run or --markers. These fail as
// git merge does, so that a script goes no further.
func unresolved(result *tool.ForkAcceptResult) error {
	if result.DryRun {
		return spec.Errorf(spec.MergeConflict, "an accept would conflict").WithHint("accept other paths, or see what --markers or --theirs would do")
	}
	return spec.Errorf(spec.MergeConflict, "the rest was accepted, and the conflicts are yours to resolve").WithHint("edit the files that have markers; any other conflict is still in the fork")
}

func showAccepted(result *tool.ForkAcceptResult) {
	history.ShowLeftOut(os.Stdout, "left in the fork", result.LeftOut, len(result.LeftOut))
	for _, b := range result.Branches {
		place := ""
		if b.Checkout != "." {
			place = " of " + b.Checkout
		}
		base.Say("branch %s%s: %.12s, with %d new %s", b.Name, place, b.Commit, b.Commits, commitsWord(b.Commits))
	}
	switch counts := history.DescribeCounts(result.ChangeCounts); {
	case result.ChangeCounts == tool.ChangeCounts{} && len(result.Branches)+len(result.Conflicts) == 0:
		base.Say("nothing to accept")
	case result.DryRun:
		base.Say("dry run: %s", counts)
	case result.Step != 0:
		base.Say("%s; `realmctl undo --step %d` takes it back", counts, result.Step)
	default:
		base.Say("%s", counts)
	}
}
