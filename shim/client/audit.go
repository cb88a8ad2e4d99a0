package client

import (
	"context"
	"time"

	"realm/shim/internal/audit"
	"realm/shim/tool"
)

func (t Target) auditLog() audit.Place { return audit.Place{Dir: t.dir().Audit(), Key: t.Key()} }

// ReadAudit calls visit with each line of the workspace's audit log, across
// sessions and with or without a live one. With follow set, it goes on until
// ctx ends.
func (t Target) ReadAudit(ctx context.Context, follow bool, visit func(tool.AuditLine) error) error {
	var at audit.Cursor
	for {
		if err := t.auditLog().Read(&at, visit); err != nil || !follow {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// VerifyAudit checks the workspace's audit log for edited and removed lines.
func (t Target) VerifyAudit() (tool.AuditVerdict, error) { return t.auditLog().Verify() }
