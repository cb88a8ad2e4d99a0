package cli

import (
	"time"

	"github.com/spf13/cobra"

	"realm/shim/tool"
)

func (a *app) eventsCommand() *cobra.Command {
	var replay bool
	command := &cobra.Command{
		Use: "events", Short: "Follow the session's transitions and denials", Args: cobra.NoArgs,
		Long:    "Prints each event until the session ends. If there is no session yet, waits for one.",
		Example: "  realmctl events\n  realmctl events --replay --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, waited, err := a.awaitSession()
			if err != nil {
				return err
			}
			defer c.Close()
			return c.Events(cmd.Context(), replay || waited, a.showEvent)
		},
	}
	command.Flags().BoolVar(&replay, "replay", false, "begin with the session's last 64 events")
	return command
}

func (a *app) showEvent(e tool.Event) error {
	if e.Type == tool.EventSubscribed {
		warn("following session "+e.SessionID, "")
		return nil
	}
	return a.report(e, func() {
		at := e.At.Local().Format(time.TimeOnly)
		if e.Type == tool.EventTransition {
			say("%s  %s -> %s: %s", at, e.From, e.To, e.Reason)
		} else {
			say("%s  %s: %s", at, e.Code, e.Reason)
		}
	})
}
