// Package history has the commands that list, show and undo steps.
package history

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/shim/tool"
)

// shownSummary keeps one long command from widening every row. --json has more.
const shownSummary = 72

// onHistory runs do in the workspace's session, or else in one that has no
// sandbox and ends with it.
func onHistory(ctx context.Context, a *base.App, do func(*client.Client) error) error {
	target, err := a.Options.Resolve()
	if err != nil {
		return err
	}
	c, err := target.Bind(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return do(c)
}

// Command is `realmctl history`.
func Command(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "history [PATH...]", Short: "List the steps that changed the workspace",
		Long:    "Lists the steps and checkpoints, oldest first: who ran what, and what it added, changed and deleted.\nWith PATHs, it lists the steps that touched them.",
		Example: "  realmctl history\n  realmctl history src/main.go",
		RunE: func(cmd *cobra.Command, args []string) error {
			return onHistory(cmd.Context(), a, func(c *client.Client) error {
				paths, err := base.ToolPaths(args, c.Target().Workspace)
				if err != nil {
					return err
				}
				var result tool.HistoryResult
				if err := c.Call(cmd.Context(), base.UserRequest("history", tool.HistoryParams{Paths: paths}), &result); err != nil {
					return err
				}
				return a.Report(result, func() { showHistory(result, len(paths) > 0) })
			})
		},
	}
}

func showHistory(result tool.HistoryResult, ofPaths bool) {
	if len(result.Checkpoints) == 0 && ofPaths {
		base.Say("no step on record has touched that")
		return
	} else if len(result.Checkpoints) == 0 {
		base.Say("no checkpoints yet")
		return
	}
	rows := [][]string{{"ID", "TIME", "BY", "WHAT", "CHANGES"}}
	for _, c := range result.Checkpoints {
		what := []rune(describeCheckpoint(&c))
		if c.Turn != 0 {
			what = append([]rune("  "), what...)
		}
		if len(what) > shownSummary {
			what = append(what[:shownSummary-1], '…')
		}
		rows = append(rows, []string{strconv.Itoa(c.ID), c.At.Local().Format(time.DateTime), c.By, string(what), describeChanges(&c)})
	}
	base.Table(rows)
	base.Say("stored: %s", text.Bytes(result.StoreBytes))
	ShowLeftOut(os.Stdout, "left out", result.LeftOut, result.LeftOutCount)
}

// describeChanges gives the first paths, the counts, and what else there is to know of a step.
func describeChanges(c *tool.Checkpoint) string {
	parts := slices.Clone(c.Paths)
	if c.Added+c.Changed+c.Deleted > len(parts) {
		parts = append(parts, "…")
	}
	for _, count := range []struct {
		sign string
		n    int
	}{{"+", c.Added}, {"~", c.Changed}, {"-", c.Deleted}} {
		if count.n > 0 {
			parts = append(parts, count.sign+strconv.Itoa(count.n))
		}
	}
	switch {
	case c.Running:
		parts = append(parts, "(running)")
	case c.Unfinished:
		parts = append(parts, "(unfinished)")
	case c.Uncertain:
		parts = append(parts, "(may include host edits)")
	}
	return strings.Join(parts, " ")
}

func describeCheckpoint(c *tool.Checkpoint) string {
	switch {
	case c.Kind == "start":
		return "start of a session"
	case c.Kind == "host":
		return "changes between calls"
	case c.Kind == "mark" && c.Name == "":
		return "marked"
	case c.Kind == "mark":
		return "marked " + c.Name
	case c.Kind == "before-undo":
		return "before " + c.Summary
	case c.Kind == "prompt":
		return "prompt: " + c.Summary
	}
	return c.Summary
}

// CheckpointCommand is `realmctl checkpoint`.
func CheckpointCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "checkpoint [NAME]", Short: "Mark the workspace as it is now", Args: cobra.MaximumNArgs(1),
		Long:    "Takes a checkpoint. One with a name is kept until the name is used again.",
		Example: "  realmctl checkpoint before-upgrade\n  realmctl undo --to before-upgrade",
		RunE: func(cmd *cobra.Command, args []string) error {
			return onHistory(cmd.Context(), a, func(c *client.Client) error {
				var result tool.CheckpointResult
				if err := c.Call(cmd.Context(), base.UserRequest("checkpoint", tool.CheckpointParams{Name: append(args, "")[0]}), &result); err != nil {
					return err
				}
				return a.Report(result, func() {
					base.Say("checkpoint %d: %s", result.ID, describeCheckpoint(&result.Checkpoint))
					ShowLeftOut(os.Stdout, "left out", result.LeftOut, result.LeftOutCount)
				})
			})
		},
	}
}
