package tools

import (
	"context"

	"realm/shim/tool"
	"realm/spec"
)

// watchEgress tells a command's caller of every connection that the proxy refused while
// it ran, whichever process made it: the cause of a failure may lie in a server that the
// command called. An agent runs for hours beside other commands, so it hears only of its
// own.
func (w *work) watchEgress(_ context.Context) (func(), error) {
	// A job has a watcher of its own, which outlives the call.
	if w.how == byFileTool || w.how == byJob {
		return func() {}, nil
	}
	var only uint64
	if w.agent != nil {
		only = w.Number
	}
	denials := w.Session.Network().WatchCall(only)
	return func() {
		denials.Stop()
		w.Notices = append(w.Notices, denials.Take()...)
	}, nil
}

func checkForward(r *request, p *tool.ForwardParams) error {
	if *p == (tool.ForwardParams{}) {
		return nil
	}
	if p.Port < 1 || p.Port > 65535 || p.HostPort < 0 || p.HostPort > 65535 {
		return spec.Errorf(spec.SchemaInvalid, "port must be from 1 to 65535, and hostPort from 0 to 65535")
	}
	r.Detail["port"], r.Detail["hostPort"], r.Detail["stop"] = p.Port, p.HostPort, p.Stop
	return nil
}

func forward(_ context.Context, _ *request, p *tool.ForwardParams) (action, error) {
	return action{Durable: p.Port != 0, Run: func(_ context.Context, a *admitted) (any, error) {
		network := a.Session.Network()
		if p.Stop {
			network.StopForward(p.Port)
		} else if p.Port != 0 {
			if err := network.Forward(p.Port, p.HostPort); err != nil {
				return nil, err
			}
		}
		return network.Forwards(), nil
	}}, nil
}
