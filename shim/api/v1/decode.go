package api

import (
	"time"

	"realm/shim/tool"
	"realm/spec"
)

// hack/generate.sh copies this file into package lite.

// Err returns a *spec.Error, or nil for nil.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	return &spec.Error{Code: spec.Code(e.Code), Reason: e.Reason, Retryable: e.Retryable, Hint: e.Hint}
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
