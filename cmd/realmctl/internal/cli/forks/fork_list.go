package forks

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// listedFork is a fork, with the state of its session.
type listedFork struct {
	tool.Fork
	State tool.State `json:"state"`
	// Error says why it could not be compared with the workspace.
	Error *spec.Error `json:"error,omitempty"`
}

func forkListCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the workspace's forks", Args: cobra.NoArgs,
		Long:    "Shows each fork's session, age and size, the work that you have not accepted, and whether accepting that would conflict.",
		Example: "  realmctl fork list",
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			forks := listForks(cmd.Context(), target)
			return a.Report(forks, func() { showForks(forks, target.Workspace) })
		},
	}
}

// listForks lists a fork that cannot be compared too, since the user may want to drop it.
func listForks(ctx context.Context, target client.Target) []listedFork {
	forks := []listedFork{}
	for _, f := range target.Forks() {
		if target.Fork == "" || target.Fork == f.Name {
			forks = append(forks, listedFork{Fork: f, State: tool.Unbound})
		}
	}
	if len(forks) == 0 {
		return forks
	}
	unreached := inWorkspace(ctx, target, func(c *client.Client) error {
		for i := range forks {
			if err := c.Call(ctx, base.UserRequest("fork_status", tool.ForkParams{Name: forks[i].Name}), &forks[i].Fork); err != nil {
				forks[i].Error = spec.Classify(err, spec.Internal)
			}
		}
		return nil
	})
	sessions := target.Sessions(ctx)
	for i, f := range forks {
		if unreached != nil {
			forks[i].Error = spec.Classify(unreached, spec.Internal)
		}
		if at := slices.IndexFunc(sessions, func(s tool.Status) bool { return s.WorkspaceRoot == f.WorkspaceRoot && s.Fork == f.Name }); at >= 0 {
			forks[i].State = sessions[at].State
		}
	}
	return forks
}

func showForks(forks []listedFork, workspace string) {
	if len(forks) == 0 {
		base.Say("%s has no forks; `realmctl fork new NAME` makes one", workspace)
		return
	}
	rows := [][]string{{"NAME", "STATE", "AGE", "SIZE", "UNACCEPTED", "CONFLICTS"}}
	for _, f := range forks {
		row := []string{f.Name, string(f.State), describeAge(time.Since(f.CreatedAt)), text.Bytes(f.Bytes), describeWork(f.Fork), "none"}
		switch n := len(f.Conflicts); {
		case f.Error != nil:
			row[3], row[4], row[5] = "?", "?", "?"
		case n == 1:
			row[5] = f.Conflicts[0].Path
		case n > 1:
			row[5] = fmt.Sprintf("%s and %d more", f.Conflicts[0].Path, n-1)
		}
		rows = append(rows, row)
	}
	base.Table(rows)
	for _, f := range forks {
		if f.Error != nil {
			base.Warn(f.Name+": "+f.Error.Error(), f.Error.Hint)
		}
	}
}

func describeAge(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age < time.Minute:
		return fmt.Sprintf("%ds", max(age, 0)/time.Second)
	case age < time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 2*day:
		return fmt.Sprintf("%dh", age/time.Hour)
	}
	return fmt.Sprintf("%dd", age/day)
}
