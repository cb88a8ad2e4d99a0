package session

import (
	"strings"

	"realm/internal/excerpt"
	"realm/internal/redact"
	"realm/shim/tool"
)

// maxCommandBytes of a command line fit a row of `realmctl status`.
const maxCommandBytes = 120

// Activity is Status with the running commands and the forwards.
func (s *Session) Activity() tool.Activity {
	a := tool.Activity{Status: s.Status()}
	s.mu.Lock()
	box, network := s.box, GuardOf[*Network](s)
	s.mu.Unlock()
	if network != nil {
		a.Forwards = network.Forwards().Forwards
	}
	if box == nil {
		return a
	}
	for _, p := range box.Running() {
		line := strings.ToValidUTF8(strings.Join(p.UnsafeArgv, " "), "\ufffd")
		a.Commands = append(a.Commands, tool.Running{Pid: p.Pid, Command: excerpt.Line(redact.Text(line), maxCommandBytes)})
	}
	return a
}
