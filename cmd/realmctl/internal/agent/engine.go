package agent

import (
	"context"
	"strings"

	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

func errContainerStopped() error {
	return spec.Errorf(spec.RealmUnbound, "the container that held the session has stopped, or its shim died").
		WithHint("have the user start or restart the container, then call the retry tool")
}

// place notes whether c's container is an engine's. A session whose sandbox is
// down names none, so the question stays open.
func (s *Session) place(c *client.Client, status tool.Status) {
	if status.ContainerID == "" {
		return
	}
	target := c.Target()
	if !strings.HasPrefix(status.ContainerID, target.Key()+"-") {
		s.engine.Store(&target)
	}
	s.placed.Store(c)
}

// placeLater is place for a sandbox that was down when c joined.
func (s *Session) placeLater(ctx context.Context, c *client.Client) {
	if s.placed.Load() == c {
		return
	}
	if status, err := c.Status(ctx); err == nil {
		s.place(c, status)
	}
}

// joinLive attaches to a session that is there already.
func joinLive(ctx context.Context, target client.Target) (*client.Client, error) {
	probe, err := target.Connect()
	if spec.CodeOf(err) == spec.RealmUnbound {
		return nil, errContainerStopped()
	} else if err != nil {
		return nil, err
	}
	live, err := probe.Status(ctx)
	_ = probe.Close()
	if err != nil || live.State == tool.Stopping || live.State == tool.Unbound {
		return nil, errContainerStopped()
	}
	c, err := target.Open(ctx, client.Attached)
	if err == nil && c.Opened().SessionID != live.SessionID {
		// It ended just now, and Open started another.
		_ = c.Close()
		return nil, errContainerStopped()
	}
	return c, err
}
