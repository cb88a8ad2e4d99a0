package tools

import (
	"context"
	"fmt"
	"strings"

	"realm/hostfs/guard"
	"realm/hostfs/quarantine"
	"realm/shim/tool"
	"realm/spec"
)

// maxWhyBytes is the longest path that the kernel takes.
const maxWhyBytes = 4095

// guardPaths is the observer that gathers the guard's notices. It is the last,
// so that the others see the workspace after any quarantine.
func (w *work) guardPaths(ctx context.Context) (func(), error) {
	blamed := w.how != byFileTool && (w.Stream == nil || !w.Stream.Background)
	if err := w.Session.Paths().Begin(w.Number, blamed); err != nil {
		w.Session.Probe(ctx)
		if w.how == byFileTool && w.Session.Policy().Mode == spec.Advisory {
			return func() {}, nil
		}
		return nil, spec.Errorf(spec.RealmNotActive, "the sandbox is degraded: %w", err)
	}
	return func() {
		switch {
		case w.outlived:
		case w.how == byFileTool:
			// A file tool's result has no place for the guard's notices, so they are kept for the
			// next command's.
			w.Session.Paths().Retell(w.endGuarded(false))
		default:
			w.Notices = append(w.Notices, w.endGuarded(w.failed)...)
		}
	}, nil
}

// endGuarded tells the guard that a call's command has ended.
func (w *work) endGuarded(failed bool) []spec.Notice {
	notices, err := w.Session.Paths().End(w.Number, failed)
	if err != nil {
		notices = append(notices, spec.Notice{Kind: "degraded", Message: err.Error(), Hint: "commands are refused until this is put right"})
		w.Session.Probe(context.Background())
	}
	return notices
}

func checkWhyPath(r *request, p *tool.WhyPathParams) error {
	if p.Path == "" || len(p.Path) > maxWhyBytes || strings.ContainsRune(p.Path, 0) {
		return spec.Errorf(spec.SchemaInvalid, "path must be from 1 to %d bytes, with no NUL", maxWhyBytes)
	}
	r.Detail["path"] = p.Path
	return nil
}

func whyPath(_ context.Context, a *admitted, p *tool.WhyPathParams) (any, error) {
	e := a.Session.Paths().Explain(a.Session.Workspace().Unalias(p.Path))
	if s := a.Session; spec.Within(e.Path, s.Root) {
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

func quarantineList(_ context.Context, a *admitted, _ *struct{}) (any, error) {
	store := a.Session.Paths().Quarantine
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

func quarantineRestore(_ context.Context, r *request, p *tool.RestoreParams) (action, error) {
	r.Detail["id"] = fmt.Sprintf("%.64s", p.ID)
	record, err := r.Quarantined(p.ID)
	if err != nil {
		return action{}, err
	}
	item := quarantined(record)
	r.Detail["path"] = item.Path
	return action{Durable: true, Run: func(ctx context.Context, a *admitted) (any, error) {
		if err := fileWork(a, a.Tool+" "+item.Path).observed(ctx, func() error { return a.Session.Paths().Restore(record) }); err != nil {
			return nil, err
		}
		return item, nil
	}}, nil
}
