// Package tool holds the parameters and values of the dispatcher's tools, as
// they appear in JSON on every surface.
package tool

import (
	"time"

	"realm/spec"
)

// State is where a session is in its life.
type State string

// The states. Commands run only in Active.
const (
	Unbound    State = "unbound"
	Connecting State = "connecting"
	Active     State = "active"
	// Degraded means that the container lives but a guard does not.
	Degraded State = "degraded"
	Error    State = "error"
	Stopping State = "stopping"
)

// Status is the value of the status and retry tools.
type Status struct {
	State            State     `json:"state"`
	Reason           string    `json:"reason"`
	LastTransitionAt time.Time `json:"lastTransitionAt"`
	// ShimPid is 0 where there is no session.
	ShimPid       int    `json:"shimPid"`
	ShimVersion   string `json:"shimVersion,omitempty"`
	SessionID     string `json:"sessionId,omitempty"`
	RealmID       string `json:"realmId,omitempty"`
	ContainerID   string `json:"containerId,omitempty"`
	WorkspaceRoot string `json:"workspaceRoot"`
	// Fork names the workspace's fork that the session works in, if it does.
	Fork       string `json:"fork,omitempty"`
	PolicyPath string `json:"policyPath,omitempty"`
	// PolicyChanged says that the file is no longer what the session read.
	PolicyChanged bool      `json:"policyChanged,omitempty"`
	Mode          spec.Mode `json:"mode,omitempty"`
	// Persistent says that the session outlives its attached clients.
	Persistent bool                 `json:"persistent"`
	Clients    int                  `json:"clients"`
	Limits     spec.LimitReport     `json:"limits"`
	WriteGate  spec.WriteGateStatus `json:"writeGate"`
	// Image is nil unless the policy's image applies.
	Image *spec.ImageStatus `json:"image,omitempty"`
}

// The types of event.
const (
	// EventSubscribed opens a stream of events: nothing after it is missed.
	EventSubscribed = "subscribed"
	EventTransition = "state.transition"
	EventDenial     = "denial"
)

// Event is a change of state, or something that was refused.
type Event struct {
	Type      string    `json:"type"`
	SessionID string    `json:"sessionId"`
	From      State     `json:"from,omitempty"`
	To        State     `json:"to,omitempty"`
	Code      spec.Code `json:"code,omitempty"`
	Reason    string    `json:"reason"`
	Hint      string    `json:"hint,omitempty"`
	At        time.Time `json:"at"`
}

// Running is a command that Realm started, or that one left behind.
type Running struct {
	// Pid is as the host numbers it.
	Pid int `json:"pid"`
	// Command is the process's own word, with secret-shaped values redacted.
	Command string `json:"command"`
}

// Activity is a session's status, with what goes on in it.
type Activity struct {
	Status
	Commands []Running `json:"commands"`
	Forwards []Forward `json:"forwards"`
}
