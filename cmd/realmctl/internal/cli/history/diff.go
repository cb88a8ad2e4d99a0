package history

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
)

// DiffCommand is `realmctl diff`.
func DiffCommand(a *base.App) *cobra.Command {
	var params tool.DiffParams
	var color string
	command := &cobra.Command{
		Use: "diff [--step ID | --call ID | FROM [TO]] [-- PATH...]", Short: "Show what changed, as a patch",
		Long: "Prints a unified diff that `git apply` accepts. FROM and TO are steps or checkpoints, by id or name. By default it goes\n" +
			"from the start of the last session that changed something to the workspace as it is. FROM 0 is the start of all on record.",
		Example: "  realmctl diff\n  realmctl diff --step 5\n  realmctl diff --stat 3 7\n  realmctl diff -- src > agent.patch",
	}
	command.Flags().BoolVar(&params.Stat, "stat", false, "list the changed paths without the patch")
	command.Flags().IntVar(&params.Step, "step", 0, "show only the step with this `id`, or a prompt's whole turn")
	command.Flags().StringVar(&params.Call, "call", "", "show only the steps of the call with this `id`, such as one run of an agent")
	AddColorFlag(command, &color)
	command.RunE = func(cmd *cobra.Command, refs []string) error {
		var paths []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			refs, paths = slices.Clip(refs[:dash]), refs[dash:]
		}
		if len(refs) > 2 {
			return base.UsageError("diff takes up to two checkpoints; put paths after --")
		} else if cmd.Flags().Changed("call") && (params.Call == "" || len(refs) > 0 || params.Step != 0) {
			return base.UsageError("--call takes an id, and goes with neither --step nor a checkpoint")
		}
		if err := cmp.Or(CheckColorFlag(color), checkStepFlag(cmd, params.Step, len(refs) > 0)); err != nil {
			return err
		}
		refs = append(refs, "", "")
		params.From, params.To = refs[0], refs[1]
		return onHistory(cmd.Context(), a, func(c *client.Client) (err error) {
			if params.Paths, err = base.ToolPaths(paths, c.Target().Workspace); err != nil {
				return err
			}
			return diff(cmd.Context(), a, c, params, color)
		})
	}
	return command
}

// checkStepFlag refuses --step with a checkpoint, or with an id below 1. A script's
// unset variable could give 0, which would pass for no --step at all.
func checkStepFlag(cmd *cobra.Command, step int, hasCheckpoint bool) error {
	switch {
	case !cmd.Flags().Changed("step"):
	case step <= 0:
		return base.UsageError("--step takes the id of a step, as `realmctl history` lists it")
	case hasCheckpoint:
		return base.UsageError("give either --step or a checkpoint")
	}
	return nil
}

func diff(ctx context.Context, a *base.App, c *client.Client, params tool.DiffParams, color string) error {
	var result tool.DiffResult
	if err := StreamPatch(ctx, a, c, base.UserRequest("diff", params), color, &result, &result.Patch); err != nil {
		return err
	}
	return a.Report(result, func() {
		if params.Stat {
			showStat(result, params)
		}
		if result.EarlierSteps > 0 {
			base.Warn(fmt.Sprintf("this leaves out earlier sessions, with %d of the steps on record", result.EarlierSteps), "`realmctl diff 0` shows their changes too")
		}
		ShowLeftOut(os.Stderr, "not shown", result.LeftOut, len(result.LeftOut))
	})
}

func showStat(result tool.DiffResult, asked tool.DiffParams) {
	base.Table(ChangeRows(result.Changes, result.ChangeCounts))
	span := fmt.Sprint("since checkpoint ", result.From)
	if asked.Step != 0 {
		span = fmt.Sprint("step ", asked.Step)
	} else if asked.Call != "" {
		span = "call " + asked.Call
	}
	base.Say("%s: %s; +%d -%d lines", span, DescribeCounts(result.ChangeCounts), result.Insertions, result.Deletions)
}
