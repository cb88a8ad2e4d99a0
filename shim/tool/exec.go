package tool

import "realm/spec"

// Limits of the exec tool.
const (
	// MaxArgvBytes is below what the kernel takes with the usual 8 MiB stack.
	MaxArgvBytes = 2 << 20
	// MaxOutputBytes of each of stdout and stderr are kept: half from the start
	// and half from the end. A streamed call has no limit.
	MaxOutputBytes = 32 << 10
)

// ExecParams are the parameters of exec, which takes either Argv or Script.
type ExecParams struct {
	Argv []string `json:"argv,omitempty"`
	// Script runs in bash, or sh where there is none, if the policy has shellEnabled.
	Script string `json:"script,omitempty"`
	// Cwd is relative to the workspace, or absolute within it.
	Cwd   string `json:"cwd,omitempty"`
	Stdin string `json:"stdin,omitempty"`
	// TimeoutMs of 0 means no timeout.
	TimeoutMs int64 `json:"timeoutMs,omitempty"`
}

// ExecResult is the value of exec. It also comes with a timeout's error.
type ExecResult struct {
	// ExitCode is 128 plus the signal for a command that one ended.
	ExitCode  int           `json:"exitCode"`
	Stdout    string        `json:"stdout"`
	Stderr    string        `json:"stderr"`
	Truncated bool          `json:"truncated"`
	Notices   []spec.Notice `json:"notices"`
	// Signal names the signal that ended the command, such as SIGSEGV.
	Signal string `json:"signal,omitempty"`
}

// Terminal asks that a streamed command run on a pseudo-terminal.
type Terminal struct {
	Rows, Columns uint16
	// Name is the value of TERM.
	Name string
}
