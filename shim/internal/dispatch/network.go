package dispatch

import (
	"context"

	"realm/shim/internal/session"
	"realm/shim/tool"
	"realm/spec"
)

func (d *Dispatcher) network() *session.Network { return session.GuardOf[*session.Network](d.session) }

// watchEgress tells a command's caller what the proxy refused while it ran.
// That includes a server which it called on. An agent runs for hours beside
// others, and hears only of its own.
func (d *Dispatcher) watchEgress(_ context.Context, c *Call, how change) (func(), error) {
	// A job has a watcher of its own, which outlives the call.
	if how == byFileTool || c.Tool == "job_start" {
		return func() {}, nil
	}
	var only uint64
	if c.agent != nil {
		only = c.Number
	}
	denials := d.network().WatchCall(only)
	return func() {
		denials.Stop()
		c.Notices = append(c.Notices, denials.Take()...)
	}, nil
}

func checkForward(c *Call, p *tool.ForwardParams) error {
	if *p == (tool.ForwardParams{}) {
		return nil
	}
	if p.Port < 1 || p.Port > 65535 || p.HostPort < 0 || p.HostPort > 65535 {
		return spec.Errorf(spec.SchemaInvalid, "port must be from 1 to 65535, and hostPort from 0 to 65535")
	}
	c.Detail["port"], c.Detail["hostPort"], c.Detail["stop"] = p.Port, p.HostPort, p.Stop
	return nil
}

func (d *Dispatcher) forward(_ context.Context, c *Call, p *tool.ForwardParams) (any, error) {
	if err := d.admit(c, p.Port != 0); err != nil {
		return nil, err
	}
	if p.Stop {
		d.network().StopForward(p.Port)
	} else if p.Port != 0 {
		if err := d.network().Forward(p.Port, p.HostPort); err != nil {
			return nil, err
		}
	}
	return d.network().Forwards(), nil
}
