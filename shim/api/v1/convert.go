// Package api is version 1 of the shim's ttrpc API. Most programs want package
// client instead.
package api

import (
	"cmp"
	"time"

	"realm/shim/tool"
	"realm/spec"
)

// NewError returns nil for nil, and classes any other error.
func NewError(err error) *Error {
	if err == nil {
		return nil
	}
	e := spec.Classify(err, spec.Internal)
	return &Error{Code: string(e.Code), Reason: text(e.Reason), Retryable: e.Retryable, Hint: text(e.Hint)}
}

// Err returns a *spec.Error, or nil for nil.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	return &spec.Error{Code: spec.Code(e.Code), Reason: e.Reason, Retryable: e.Retryable, Hint: e.Hint}
}

// text makes a path's bytes fit for protobuf, which refuses what is not UTF-8.
func text(s string) string { return string([]rune(s)) }

// NewSnapshot is the inverse of Status.
func NewSnapshot(s tool.Status) *Snapshot {
	limit := func(l spec.LimitStatus) *Limit {
		return &Limit{Value: l.Value, Enforced: l.Enforced, By: l.By, Detail: text(l.Detail)}
	}
	image := cmp.Or(s.Image, &spec.ImageStatus{})
	return &Snapshot{
		State: string(s.State), Reason: text(s.Reason), LastTransitionUnixNano: s.LastTransitionAt.UnixNano(),
		ShimPid: int32(s.ShimPid), ShimVersion: s.ShimVersion,
		SessionId: s.SessionID, RealmId: s.RealmID, ContainerId: s.ContainerID, WorkspaceRoot: text(s.WorkspaceRoot), Fork: s.Fork,
		PolicyPath: text(s.PolicyPath), PolicyChanged: s.PolicyChanged, Mode: string(s.Mode), Persistent: s.Persistent, Clients: int32(s.Clients),
		Pids: limit(s.Limits.Pids), MemoryBytes: limit(s.Limits.MemoryBytes), Cpus: limit(s.Limits.CPUs),
		WriteGateActive: s.WriteGate.Active, WriteGateReason: text(s.WriteGate.Reason), Image: image.Name, ImageDigest: image.Digest,
	}
}

// Status returns the snapshot as the status tool gives it.
func (s *Snapshot) Status() tool.Status {
	if s == nil {
		return tool.Status{}
	}
	limit := func(l *Limit) spec.LimitStatus {
		return spec.LimitStatus{Value: l.GetValue(), Enforced: l.GetEnforced(), By: l.GetBy(), Detail: l.GetDetail()}
	}
	var image *spec.ImageStatus
	if s.Image != "" {
		image = &spec.ImageStatus{Name: s.Image, Digest: s.ImageDigest}
	}
	return tool.Status{
		State: tool.State(s.State), Reason: s.Reason, LastTransitionAt: time.Unix(0, s.LastTransitionUnixNano).UTC(),
		ShimPid: int(s.ShimPid), ShimVersion: s.ShimVersion,
		SessionID: s.SessionId, RealmID: s.RealmId, ContainerID: s.ContainerId, WorkspaceRoot: s.WorkspaceRoot, Fork: s.Fork,
		PolicyPath: s.PolicyPath, PolicyChanged: s.PolicyChanged, Mode: spec.Mode(s.Mode), Persistent: s.Persistent, Clients: int(s.Clients),
		Limits:    spec.LimitReport{Pids: limit(s.Pids), MemoryBytes: limit(s.MemoryBytes), CPUs: limit(s.Cpus)},
		WriteGate: spec.WriteGateStatus{Active: s.WriteGateActive, Reason: s.WriteGateReason}, Image: image,
	}
}

// NewEvent is the inverse of Event.Event.
func NewEvent(e tool.Event) *Event {
	return &Event{
		Type: e.Type, SessionId: e.SessionID, AtUnixNano: e.At.UnixNano(), Reason: text(e.Reason),
		From: string(e.From), To: string(e.To), Code: string(e.Code), Hint: text(e.Hint),
	}
}

// Event returns the event as clients print it.
func (e *Event) Event() tool.Event {
	return tool.Event{
		Type: e.Type, SessionID: e.SessionId, At: time.Unix(0, e.AtUnixNano).UTC(), Reason: e.Reason,
		From: tool.State(e.From), To: tool.State(e.To), Code: spec.Code(e.Code), Hint: e.Hint,
	}
}

// MaxJSONBytes bounds a call's parameters and its value, leaving room for the
// rest of the message within ttrpc's 4 MiB.
const MaxJSONBytes = 4<<20 - 64<<10
