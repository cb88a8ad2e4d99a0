package dispatch

import (
	"os"
	"syscall"

	"realm/hostfs/checkpoint"
	"realm/sandbox"
	"realm/shim/tool"
	"realm/spec"
)

// Client is one connection.
type Client struct {
	// Gone is closed when the connection ends, however it does.
	Gone <-chan struct{}
}

// Call is one use of a tool.
type Call struct {
	Tool   string
	Params []byte
	// User says that the user asks, not an agent.
	User bool
	// Surface is the client's own word for what it is.
	Surface string
	Client  *Client
	// Stream is nil unless the content is to flow through descriptors.
	Stream *Stream
	// Progress tells the client of slow work, if it listens.
	Progress func(message string)

	// ID names the call in the audit log, among all of a workspace's sessions.
	ID string
	// Number is its place among this session's calls, under which the write gate names its changes.
	Number uint64
	// Detail goes into the call's next audit line. It never holds content.
	Detail map[string]any
	// Warning is set when the advisory mode let the call through.
	Warning string
	// Notices gathers what the value will report.
	Notices []spec.Notice

	// box is set by the active gate.
	box      *sandbox.Sandbox
	admitted bool
	// failed says that its command did not exit with status 0.
	failed bool
	// outlived says that it has started a job, which ends the call for the guard.
	outlived bool
	// summary is set on admission, and command is its argv or its script alone.
	// One of them names the call's step.
	summary string
	command []string
	// agent is set if its command is one that `realmctl agent` started.
	agent *hostedAgent
	// span records its changes. It is set while it is observed, if the session keeps a history.
	span *checkpoint.Span
}

// Stream is a call's link to a client that takes descriptors.
type Stream struct {
	Terminal    *tool.Terminal
	MergeStderr bool
	// Background marks a command that runs beside the user's own work, such as a
	// hosted agent. Without the write gate, nothing is quarantined on its account.
	Background bool
	// Capture keeps the output for the value, and hands over only stdin.
	Capture bool
	// Argv, if set, replaces exec's.
	Argv []string
	// Settings are the caller's, if it sent any.
	Settings map[string]string

	// Open hands files over to the client, once. They are closed when sent.
	Open func(files ...*os.File) error
	// Inputs never blocks the connection: one that finds it full is dropped.
	Inputs <-chan Input
	// Committed is closed when the client has written all its content. The end
	// of a pipe alone could also mean that the client died.
	Committed <-chan struct{}
	// Finished is closed when the client has its result and has read what it wants.
	Finished <-chan struct{}
}

// Input is one thing that a client asks of its running command.
type Input struct {
	Signal      syscall.Signal
	CloseOutput int
}
