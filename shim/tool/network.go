package tool

import (
	"time"

	"realm/spec"
)

// AllowParams are the parameters of allow, which only the user can call. With
// no targets and no grants it changes nothing.
type AllowParams struct {
	// Targets are each HOST:PORT.
	Targets []string `json:"targets,omitempty"`
	Private bool     `json:"private,omitempty"`
	// Grants holds any kind of grant, as the policy would.
	Grants spec.Grants `json:"grants,omitzero"`
	// Saved says that the caller has put them in the policy file too.
	Saved bool `json:"saved,omitempty"`
	// KeyEnv holds the caller's KeyVariables, to use in place of those that the
	// session started with.
	KeyEnv map[string]string `json:"keyEnv,omitempty"`
}

// Egress is the value of allow.
type Egress struct {
	// Policy is what the policy grants, and Session what the user has added
	// until the session ends.
	Policy  []spec.EgressEntry `json:"policy"`
	Session []spec.EgressEntry `json:"session"`
	// Denied is what was refused and is still not granted, the latest first.
	Denied    []Denied `json:"denied"`
	HostPorts []int    `json:"hostPorts"`
	// Granted lists every kind of grant.
	Granted Granted       `json:"granted"`
	Notices []spec.Notice `json:"notices,omitempty"`
}

// The values of "lift" in the audit line of a denial that a grant would undo.
const (
	LiftAllow   = "allow"
	LiftPrivate = "private"
)

// Denied is a destination that was refused.
type Denied struct {
	Host string `json:"host"`
	Port int    `json:"port"`
	// Private says that only a private entry would lift the denial.
	Private bool      `json:"private"`
	Count   int       `json:"count"`
	LastAt  time.Time `json:"lastAt"`
}

// ForwardParams are the parameters of forward, which only the user can call.
// With no port it changes nothing.
type ForwardParams struct {
	Port int `json:"port,omitempty"`
	// HostPort of 0 takes any free port.
	HostPort int `json:"hostPort,omitempty"`
	// Stop ends the forward of Port.
	Stop bool `json:"stop,omitempty"`
}

// Forward is a sandbox port that is shown on the host's loopback.
type Forward struct {
	Port     int `json:"port"`
	HostPort int `json:"hostPort"`
}

// Forwards is the value of forward, sorted by Port.
type Forwards struct {
	Forwards []Forward `json:"forwards"`
}
