package dispatch

import (
	"os"
	"syscall"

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

	// admitted says that its admission line has been written, and is not a refusal.
	admitted bool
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
