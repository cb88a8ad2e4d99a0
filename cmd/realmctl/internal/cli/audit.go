package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"realm/shim/client"
	"realm/shim/tool"
)

func (a *app) auditCommand() *cobra.Command {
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
			target, err := a.options.Resolve()
			if err != nil {
				return err
			}
			return a.showAudit(cmd.Context(), target, from, follow)
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing new lines")
	command.Flags().StringVar(&since, "since", "", "begin this long ago (30m, 2h), or at a `time` (2006-01-02, or RFC 3339)")
	command.AddCommand(&cobra.Command{
		Use: "verify", Short: "Look for edited and removed lines", Args: cobra.NoArgs,
		Example: "  realmctl audit verify",
		RunE:    func(*cobra.Command, []string) error { return a.verifyAudit() },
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
	return time.Time{}, usageError("--since takes a duration such as 90m, a date such as 2006-01-02, or an RFC 3339 time")
}

func (a *app) showAudit(ctx context.Context, target client.Target, from time.Time, follow bool) error {
	calls := &auditTable{}
	err := target.ReadAudit(ctx, follow, func(line tool.AuditLine) error {
		if line.At.Before(from) {
			return nil
		}
		return a.report(line, func() { calls.add(line) })
	})
	if err != nil || a.json {
		return err
	}
	var live string
	if c, err := target.Connect(); err == nil {
		defer c.Close()
		ctx, cancel := context.WithTimeout(ctx, statusWait)
		defer cancel()
		status, _ := c.Status(ctx)
		live = status.SessionID
	}
	if calls.abandon(live); !calls.begun {
		say("nothing is recorded for %s", target)
	}
	return nil
}

func (a *app) verifyAudit() error {
	target, err := a.options.Resolve()
	if err != nil {
		return err
	}
	v, err := target.VerifyAudit()
	if err != nil {
		return err
	}
	err = a.report(v, func() {
		for _, note := range v.Notes {
			say("note: %s", note)
		}
		for _, fault := range v.Faults {
			say("fault: %s", fault)
		}
		if v.OK {
			say("%d lines are intact; the last has the hash %s", v.Lines, v.Head)
		}
	})
	if err == nil && !v.OK {
		return errAuditBroken(target)
	}
	return err
}
