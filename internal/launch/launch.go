// Package launch is what realmctl and the shim tell each other to run an agent
// inside. It is no part of the public API, and both ends are of one version.
package launch

import (
	"realm/shim/tool"
	"realm/spec"
)

// The tools, which only the user can call. After Prepare, the connection's
// commands run as the agent, whose grants end with the connection.
const (
	Prepare   = "agent"
	Summarize = "agent_summary"
)

// Params are Prepare's.
type Params struct {
	Name  string     `json:"name"`
	Agent spec.Agent `json:"agent"`
	// UserEnv is the user's whole environment. It stays in the shim.
	UserEnv map[string]string `json:"userEnv"`
	// Mounts show the agent's install, read-only, and Path is put before the PATH inside.
	Mounts []string `json:"mounts,omitempty"`
	Path   string   `json:"path,omitempty"`
	// Program is the file to run, and Interpreter the one that runs it, if it is a script.
	Program     string `json:"program,omitempty"`
	Interpreter string `json:"interpreter,omitempty"`
	// StopMark follows the agent's output on a terminal when it has been suspended.
	StopMark string `json:"stopMark"`
}

// Prepared is Prepare's value.
type Prepared struct {
	Notices []spec.Notice `json:"notices"`
	// Argv, if set, takes the place of the program's path.
	Argv []string `json:"argv,omitempty"`
}

// Summary is Summarize's value: what the connection's last command changed.
type Summary struct {
	// CallID is that of its steps.
	CallID string `json:"callId"`
	// Recorded is false if the session keeps no history.
	Recorded bool `json:"recorded"`
	tool.ChangeCounts
	// Paths names the first few.
	Paths []string `json:"paths"`
	// LeftOut names the first few other paths that it changed, such as those that git ignores.
	// The counts do not have them. A git folder is not listed.
	LeftOut []string `json:"leftOut,omitempty"`
	// LastStep is the last that changed something, and LastTurn its prompt. Either may be 0.
	LastStep int `json:"lastStep"`
	LastTurn int `json:"lastTurn"`
}
