package cli

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/shim/tool"
)

// shownLeftOut keeps a list of ignored paths from burying what a command reports.
const shownLeftOut = 10

// onHistory runs do in the workspace's session, or else in one that has no
// sandbox and ends with it.
func (a *app) onHistory(ctx context.Context, do func(*client.Client) error) error {
	target, err := a.options.Resolve()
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

func userRequest(name string, params any) client.Request {
	return client.Request{Tool: name, Params: params, User: true, Progress: func(message string) { warn(message, "") }}
}

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "history", Short: "List the workspace's checkpoints", Args: cobra.NoArgs,
		Long:    "Lists the checkpoints, oldest first, with the call behind each and what it added, changed and deleted.",
		Example: "  realmctl history",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.onHistory(cmd.Context(), func(c *client.Client) error {
				var result tool.HistoryResult
				if err := c.Call(cmd.Context(), userRequest("history", nil), &result); err != nil {
					return err
				}
				return a.report(result, func() { showHistory(result) })
			})
		},
	}
}

func showHistory(result tool.HistoryResult) {
	if len(result.Checkpoints) == 0 {
		say("no checkpoints yet")
		return
	}
	rows := [][]string{{"ID", "TIME", "ADDED", "CHANGED", "DELETED", "CALL", "WHAT"}}
	for _, c := range result.Checkpoints {
		rows = append(rows, []string{
			strconv.Itoa(c.ID), c.At.Local().Format(time.DateTime),
			strconv.Itoa(c.Added), strconv.Itoa(c.Changed), strconv.Itoa(c.Deleted), c.CallID, describeCheckpoint(&c),
		})
	}
	table(rows)
	say("stored: %s", text.Bytes(result.StoreBytes))
	showLeftOut(os.Stdout, "left out", result.LeftOut, result.LeftOutCount)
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
	case c.Uncertain:
		return c.Summary + " (may include host edits)"
	}
	return c.Summary
}

func showLeftOut(to *os.File, label string, paths []tool.LeftOut, count int) {
	for _, p := range paths[:min(len(paths), shownLeftOut)] {
		fmt.Fprintln(to, text.Plain(fmt.Sprintf("%s: %s (%s)", label, p.Path, p.Reason)))
	}
	if count > shownLeftOut {
		fmt.Fprintf(to, "%s: %d more, which --json lists\n", label, count-shownLeftOut)
	}
}

func describeCounts(n tool.ChangeCounts) string {
	return fmt.Sprintf("%d added, %d changed, %d deleted", n.Added, n.Changed, n.Deleted)
}

func (a *app) checkpointCommand() *cobra.Command {
	return &cobra.Command{
		Use: "checkpoint [NAME]", Short: "Mark the workspace as it is now", Args: cobra.MaximumNArgs(1),
		Long:    "Takes a checkpoint. One with a name is kept until the name is used again.",
		Example: "  realmctl checkpoint before-upgrade\n  realmctl undo --to before-upgrade",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.onHistory(cmd.Context(), func(c *client.Client) error {
				var result tool.CheckpointResult
				if err := c.Call(cmd.Context(), userRequest("checkpoint", tool.CheckpointParams{Name: append(args, "")[0]}), &result); err != nil {
					return err
				}
				return a.report(result, func() {
					say("checkpoint %d: %s", result.ID, describeCheckpoint(&result.Checkpoint))
					showLeftOut(os.Stdout, "left out", result.LeftOut, result.LeftOutCount)
				})
			})
		},
	}
}
