package history

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// UndoCommand is `realmctl undo`.
func UndoCommand(a *base.App) *cobra.Command {
	var params tool.UndoParams
	var yes bool
	command := &cobra.Command{
		Use: "undo [--step ID | --to ID] [PATH...]", Short: "Revert one step, or return to a checkpoint",
		Long: "Reverts the last step that changed something in the PATHs. --step reverts an earlier one and keeps those after it;\n" +
			"--to returns to a checkpoint. An undo is a step itself: a second undo reverts the first.",
		Example: "  realmctl undo\n  realmctl undo --step 5\n  realmctl undo --dry-run --to 3\n  realmctl undo src/main.go",
	}
	command.Flags().IntVar(&params.Step, "step", 0, "the `id` of the one step to revert, or of a prompt for its whole turn")
	command.Flags().StringVar(&params.To, "to", "", "the `checkpoint` to return to, by id or name")
	command.Flags().BoolVar(&params.DryRun, "dry-run", false, "only show what would change")
	command.Flags().BoolVar(&params.Force, "force", false, "also overwrite what was changed since, which is saved first")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before reverting changes that may include your own")
	command.RunE = func(cmd *cobra.Command, paths []string) error {
		// An unset variable in a script must not revert something else.
		if cmd.Flags().Changed("to") && params.To == "" {
			return base.UsageError("--to is empty")
		} else if err := checkStepFlag(cmd, params.Step, params.To != ""); err != nil {
			return err
		}
		return onHistory(cmd.Context(), a, func(c *client.Client) (err error) {
			if params.Paths, err = base.ToolPaths(paths, c.Target().Workspace); err != nil {
				return err
			}
			return undo(cmd.Context(), a, c, params, yes)
		})
	}
	return command
}

func undo(ctx context.Context, a *base.App, c *client.Client, params tool.UndoParams, yes bool) error {
	for shown := false; ; {
		var result *tool.UndoResult
		err := c.Call(ctx, base.UserRequest("undo", params), &result)
		if result == nil {
			return err
		}
		if spec.CodeOf(err) == spec.ConfirmationRequired && params.Confirm == "" {
			if !yes && !a.JSON && term.IsTerminal(0) {
				showPlan(result)
				if base.Warn(spec.Classify(err, spec.Internal).Reason, ""); !base.Ask("Revert them?") {
					return spec.Errorf(spec.Cancelled, "nothing was restored").WithHint("name the paths to revert: `realmctl undo PATH...`")
				}
				yes, shown = true, true
			}
			if yes {
				params.Confirm = result.Plan
				continue
			}
		}
		var value any = result
		if err != nil {
			value = struct {
				*tool.UndoResult
				Error *spec.Error `json:"error"`
			}{result, spec.Classify(err, spec.Internal)}
		}
		reportErr := a.Report(value, func() {
			if !shown || err != nil {
				showPlan(result)
			}
			if err == nil {
				showUndone(result)
			}
		})
		return cmp.Or(err, reportErr)
	}
}

func showPlan(result *tool.UndoResult) {
	if c := result.Reverted; c != nil {
		base.Say("revert step %d: %s", c.ID, describeCheckpoint(c))
	} else {
		base.Say("return to checkpoint %d: %s", result.Target.ID, describeCheckpoint(result.Target))
	}
	rows := ChangeRows(result.Changes, result.ChangeCounts)
	verbs := map[string]string{"added": "  create", "changed": "  restore", "deleted": "  delete", "and": "  and"}
	for _, row := range rows {
		row[0] = verbs[row[0]]
	}
	base.Table(rows)
	ShowLeftOut(os.Stdout, "conflict", result.Conflicts, len(result.Conflicts))
	ShowLeftOut(os.Stdout, "left as it is", result.LeftOut, len(result.LeftOut))
}

func showUndone(result *tool.UndoResult) {
	switch {
	case result.ChangeCounts == tool.ChangeCounts{}:
		base.Say("nothing to restore")
	case result.DryRun:
		base.Say("dry run: %s", DescribeCounts(result.ChangeCounts))
	default:
		base.Say("%s; checkpoint %d holds the state before", DescribeCounts(result.ChangeCounts), result.Saved)
	}
}
