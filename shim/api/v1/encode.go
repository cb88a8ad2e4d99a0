package api

import (
	"cmp"

	"realm/shim/tool"
	"realm/spec"
)

// hack/generate.sh copies this file into package lite.

// NewError returns nil for nil, and classes any other error.
func NewError(err error) *Error {
	if err == nil {
		return nil
	}
	e := spec.Classify(err, spec.Internal)
	return &Error{Code: string(e.Code), Reason: text(e.Reason), Retryable: e.Retryable, Hint: text(e.Hint)}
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

// NewEvent is the inverse of Event.Event.
func NewEvent(e tool.Event) *Event {
	return &Event{
		Type: e.Type, SessionId: e.SessionID, AtUnixNano: e.At.UnixNano(), Reason: text(e.Reason),
		From: string(e.From), To: string(e.To), Code: string(e.Code), Hint: text(e.Hint),
	}
}
