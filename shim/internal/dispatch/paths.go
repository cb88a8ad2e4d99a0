package dispatch

import (
	"context"
	"fmt"
	"strings"

	"realm/hostfs/guard"
	"realm/hostfs/quarantine"
	"realm/shim/internal/session"
	"realm/shim/tool"
	"realm/spec"
)

// maxWhyBytes is the longest path that the kernel takes.
const maxWhyBytes = 4095

func (d *Dispatcher) paths() *session.Paths { return session.GuardOf[*session.Paths](d.session) }

// guardPaths is the observer that gathers the guard's notices. It is the last,
// so that the others see the workspace after any quarantine.
func (d *Dispatcher) guardPaths(ctx context.Context, c *Call, how change) (func(), error) {
	blamed := how != byFileTool && (c.Stream == nil || !c.Stream.Background)
	if err := d.paths().Begin(c.Number, blamed); err != nil {
		d.session.Probe(ctx)
		if how == byFileTool && d.session.Policy().Mode == spec.Advisory {
			return func() {}, nil
		}
		return nil, spec.Errorf(spec.RealmNotActive, "the sandbox is degraded: %w", err)
	}
	return func() {
		switch {
		case c.outlived:
		case how == byFileTool:
			// A file tool's value has no place for them, so they wait for a command.
			d.paths().Retell(d.endGuarded(c.Number, false))
		default:
			c.Notices = append(c.Notices, d.endGuarded(c.Number, c.failed)...)
		}
	}, nil
}

// endGuarded tells the guard that a call's command has ended.
func (d *Dispatcher) endGuarded(call uint64, failed bool) []spec.Notice {
	notices, err := d.paths().End(call, failed)
	if err != nil {
		notices = append(notices, spec.Notice{Kind: "degraded", Message: err.Error(), Hint: "commands are refused until this is put right"})
		d.session.Probe(context.Background())
	}
	return notices
}

func checkWhyPath(c *Call, p *tool.WhyPathParams) error {
	if p.Path == "" || len(p.Path) > maxWhyBytes || strings.ContainsRune(p.Path, 0) {
		return spec.Errorf(spec.SchemaInvalid, "path must be from 1 to %d bytes, with no NUL", maxWhyBytes)
	}
	c.Detail["path"] = p.Path
	return nil
}

func (d *Dispatcher) whyPath(_ context.Context, c *Call, p *tool.WhyPathParams) (any, error) {
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	e := d.paths().Explain(d.session.Workspace().Unalias(p.Path))
	if s := d.session; spec.Within(e.Path, s.Root) {
		e.Path = s.Origin + e.Path[len(s.Root):]
	}
	why := tool.WhyPathResult{Path: validText(e.Path), Commands: e.Commands, FileTools: e.FileTools, Rule: e.Rule, Key: e.Key, Reason: e.Reason, Change: validText(e.Change)}
	if e.Commands == guard.StandIn {
		listed := func(names []string) []string { return append([]string{}, names...) }
		why.Variables = &tool.StandInVariables{Real: listed(e.Real), Lent: listed(e.Lent), Replaced: listed(e.Replaced)}
	}
	return why, nil
}

func validText(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

func quarantined(r quarantine.Record) tool.Quarantined {
	return tool.Quarantined{ID: r.ID, At: r.At, Path: validText(string(r.Path)), Reason: r.Reason}
}

// maxListed of the newest items fit in one message.
const maxListed = 2000

func (d *Dispatcher) quarantineList(_ context.Context, c *Call, _ *struct{}) (any, error) {
	if err := d.admit(c, false); err != nil {
		return nil, err
	}
	store := d.paths().Quarantine
	records, err := store.List()
	if err != nil {
		return nil, err
	}
	list := tool.QuarantineList{Items: []tool.Quarantined{}}
	list.Omitted = max(0, len(records)-maxListed)
	for _, r := range records[list.Omitted:] {
		item := quarantined(r)
		item.StoredAt = store.Item(r.ID)
		list.Items = append(list.Items, item)
	}
	return list, nil
}

func (d *Dispatcher) quarantineRestore(ctx context.Context, c *Call, p *tool.RestoreParams) (any, error) {
	c.Detail["id"] = fmt.Sprintf("%.64s", p.ID)
	r, err := d.paths().Quarantine.Get(p.ID)
	if err != nil {
		return nil, err
	}
	c.Detail["path"] = quarantined(r).Path
	if err := d.admit(c, true); err != nil {
		return nil, err
	}
	if err := d.observed(ctx, c, byFileTool, func() error { return d.paths().Restore(r) }); err != nil {
		return nil, err
	}
	return quarantined(r), nil
}
