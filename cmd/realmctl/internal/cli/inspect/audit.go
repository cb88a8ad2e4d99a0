package inspect

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
)

// AuditCommand is `realmctl audit`.
func AuditCommand(a *base.App) *cobra.Command {
	var follow bool
	var since string
	command := &cobra.Command{
		Use: "audit", Short: "Show what was done and refused in this workspace", Args: cobra.NoArgs,
		Long:    "Prints the workspace's audit log, across sessions: one row for each call, or with --json the lines as they are stored.",
		Example: "  realmctl audit --since 1h\n  realmctl audit --follow --json\n  realmctl audit verify",
		RunE: func(cmd *cobra.Command, _ []string) error {
			from, err := parseSince(since)
			if err != nil {
				return err
			}
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			return showAudit(cmd.Context(), a, target, from, follow)
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing new lines")
	command.Flags().StringVar(&since, "since", "", "begin this long ago (30m, 2h), or at a `time` (2006-01-02, or RFC 3339)")
	command.AddCommand(&cobra.Command{
		Use: "verify", Short: "Look for edited and removed lines", Args: cobra.NoArgs,
		Example: "  realmctl audit verify",
		RunE:    func(*cobra.Command, []string) error { return verifyAudit(a) },
	})
	return command
}

func parseSince(since string) (time.Time, error) {
	if ago, err := time.ParseDuration(since); err == nil {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range []string{"", time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, since, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, base.UsageError("--since takes a duration such as 90m, a date such as 2006-01-02, or an RFC 3339 time")
}

func showAudit(ctx context.Context, a *base.App, target client.Target, from time.Time, follow bool) error {
	calls := &auditTable{}
	err := target.ReadAudit(ctx, follow, func(line tool.AuditLine) error {
		if line.At.Before(from) {
			return nil
		}
		return a.Report(line, func() { calls.add(line) })
	})
	if err != nil || a.JSON {
		return err
	}
	var live string
	if c, err := target.Connect(); err == nil {
		defer c.Close()
		ctx, cancel := context.WithTimeout(ctx, base.StatusWait)
		defer cancel()
		status, _ := c.Status(ctx)
		live = status.SessionID
	}
	if calls.abandon(live); !calls.begun {
		base.Say("nothing is recorded for %s", target)
	}
	return nil
}

func verifyAudit(a *base.App) error {
	target, err := a.Options.Resolve()
	if err != nil {
		return err
	}
	v, err := target.VerifyAudit()
	if err != nil {
		return err
	}
	err = a.Report(v, func() {
		for _, note := range v.Notes {
			base.Say("note: %s", note)
		}
		for _, fault := range v.Faults {
			base.Say("fault: %s", fault)
		}
		if v.OK {
			base.Say("%d lines are intact; the last has the hash %s", v.Lines, v.Head)
		}
	})
	if err == nil && !v.OK {
		return errAuditBroken(target)
	}
	return err
}
