package sessions

import (
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/tool"
)

// EventsCommand is `realmctl events`.
func EventsCommand(a *base.App) *cobra.Command {
	var replay bool
	command := &cobra.Command{
		Use: "events", Short: "Follow the session's transitions and denials", Args: cobra.NoArgs,
		Long:    "Prints each event until the session ends. If there is no session yet, waits for one.",
		Example: "  realmctl events\n  realmctl events --replay --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, waited, err := a.AwaitSession()
			if err != nil {
				return err
			}
			defer c.Close()
			return c.Events(cmd.Context(), replay || waited, func(e tool.Event) error { return showEvent(a, e) })
		},
	}
	command.Flags().BoolVar(&replay, "replay", false, "begin with the session's last 64 events")
	return command
}

func showEvent(a *base.App, e tool.Event) error {
	if e.Type == tool.EventSubscribed {
		base.Warn("following session "+e.SessionID, "")
		return nil
	}
	return a.Report(e, func() {
		at := e.At.Local().Format(time.TimeOnly)
		if e.Type == tool.EventTransition {
			base.Say("%s  %s -> %s: %s", at, e.From, e.To, e.Reason)
		} else {
			base.Say("%s  %s: %s", at, e.Code, e.Reason)
		}
	})
}
