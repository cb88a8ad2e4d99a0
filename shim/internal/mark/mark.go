// Package mark passes on what an agent says of its own work, from its hooks
// inside to the shim. A mark names steps and grants nothing, and its label is
// untrusted text.
package mark

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"time"
)

const (
	// Socket is inside, once an agent has been started.
	Socket = "/run/realm-mark.sock"
	// maxLabelBytes are sent, which is more than is shown.
	maxLabelBytes = 2048
	maxClients    = 16
	patience      = 5 * time.Second
)

// Kinds are a turn's start, a tool call's start and end, and a turn's end.
var Kinds = []string{"prompt", "tool", "done", "stop"}

// Mark is one of them, with its label.
type Mark struct {
	Kind  string `json:"kind"`
	Label string `json:"label,omitempty"`
}

// Serve hands each mark to take until the listener is closed. The sender waits
// for take, so what it does next comes after the mark.
func Serve(listener net.Listener, take func(from net.Conn, unsafe Mark) error) {
	slots := make(chan struct{}, maxClients)
	for {
		slots <- struct{}{}
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { conn.Close(); <-slots }()
			_ = conn.SetDeadline(time.Now().Add(patience))
			var m Mark
			// A JSON escape spells one byte in up to six, so the limit is well above the label's.
			if json.NewDecoder(io.LimitReader(conn, 8*maxLabelBytes)).Decode(&m) != nil || !slices.Contains(Kinds, m.Kind) {
				_, _ = io.WriteString(conn, "that is no mark")
			} else if err := take(conn, m); err != nil {
				_, _ = io.WriteString(conn, err.Error())
			}
		}()
	}
}

// ErrNoAgent is for a mark that no agent's process made.
var ErrNoAgent = errors.New("this command was not started by `realmctl agent`")

func send(m Mark) error {
	conn, err := net.Dial("unix", Socket)
	if err != nil {
		return ErrNoAgent
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	m.Label = m.Label[:min(len(m.Label), maxLabelBytes)]
	if err := json.NewEncoder(conn).Encode(m); err != nil {
		return err
	}
	refusal, err := io.ReadAll(conn)
	if len(refusal) > 0 {
		return errors.New(string(refusal))
	}
	return err
}
