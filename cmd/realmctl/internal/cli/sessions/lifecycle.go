// Package sessions has the commands that start, end and show sessions.
package sessions

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// UpCommand is `realmctl up`.
func UpCommand(a *base.App) *cobra.Command {
	var native bool
	command := &cobra.Command{
		Use: "up", Short: "Start the workspace's session", Args: cobra.NoArgs,
		Long:    "Starts the session, or keeps the one that is there. It lasts until `down`, or until it has been idle for idleTimeoutMs.",
		Example: "  realmctl up\n  realmctl up --workspace ~/src/app --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := a.Options.Resolve()
			if err == nil && native {
				err = target.AllowHostSystem()
			}
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			open := func() (*client.Client, error) { return target.Open(ctx, client.Persistent) }
			c, err := base.Start(ctx, target, open)
			if err == nil && native && c.Opened().State == tool.Error {
				c, err = base.Retried(ctx, c, open)
			}
			if err != nil {
				return err
			}
			defer c.Close()
			return reportStart(a, c.Opened(), c.StartError())
		},
	}
	command.Flags().BoolVar(&native, "native", false, "use a sandbox of Realm's own from now on, in a workspace that last ran in an engine's container")
	return command
}

// reportStart turns any state but active into a refusal.
func reportStart(a *base.App, status tool.Status, err error) error {
	if err != nil {
		return err
	}
	if status.State != tool.Active {
		return spec.Errorf(spec.RealmNotActive, "the sandbox is in state %s: %s", status.State, status.Reason).WithHint("fix the cause, then run `realmctl retry`")
	}
	return a.Report(status, func() {
		base.Say("%s is active", placeOf(status))
		for name, limit := range status.Limits.All() {
			if !limit.Enforced {
				base.Warn("notice: limits."+name+" is not enforced: "+limit.Detail, "")
			}
		}
	})
}

// DownCommand is `realmctl down`.
func DownCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "End the workspace's session and all that runs in it", Args: cobra.NoArgs,
		Example: "  realmctl down",
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			// The status only names the commands that ran. A hung shim must still be ended, so
			// wait a second at most.
			asking, cancel := context.WithTimeout(cmd.Context(), time.Second)
			defer cancel()
			before, _ := probe(asking, target)
			commands := append([]tool.Running{}, before.Commands...)
			ended, err := target.Down(cmd.Context())
			if err != nil {
				return err
			}
			report := map[string]any{"workspaceRoot": target.Workspace, "state": tool.Unbound, "ended": ended, "commands": commands}
			if target.Fork != "" {
				report["fork"] = target.Fork
			}
			return a.Report(report, func() {
				for _, c := range commands {
					base.Say("ended %s", describeRunning(c))
				}
				if ended {
					base.Say("%s is down", target)
				} else {
					base.Say("%s has no session", target)
				}
			})
		},
	}
}

// RetryCommand is `realmctl retry`.
func RetryCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "retry", Short: "Make the sandbox again after an error", Args: cobra.NoArgs,
		Long:    "From the error state, reads the policy again and makes a new sandbox. In any other state it only checks the one that is there.",
		Example: "  realmctl retry",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.Connect()
			if err != nil {
				return err
			}
			defer c.Close()
			var status tool.Status
			err = c.Call(cmd.Context(), client.Request{Tool: "retry", User: true}, &status)
			return reportStart(a, status, err)
		},
	}
}
