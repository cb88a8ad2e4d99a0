package acp

import (
	"context"
	"sync"

	"realm/cmd/realmctl/internal/agent"
	"realm/cmd/realmctl/internal/jsonrpc"
	"realm/shim/client"
	"realm/shim/tool"
)

// watcher tells the editor of each change of the session's state.
type watcher struct {
	ctx     context.Context
	session *agent.Session
	editor  *jsonrpc.Conn

	// mu is held from asking for a status to sending it, so that an older one
	// never follows a newer.
	mu       sync.Mutex
	followed *client.Client
	stopped  bool
}

// watch opens the session, reports its state, and follows it until it ends.
func (w *watcher) watch(ctx context.Context) (any, error) {
	// If the session cannot be opened, the status that report sends below says why.
	c, _ := w.session.Client(ctx)
	w.mu.Lock()
	if c != nil && c != w.followed {
		w.followed = c
		go w.follow(c)
	}
	w.mu.Unlock()
	w.report()
	return object{}, ctx.Err()
}

func (w *watcher) follow(c *client.Client) {
	// The shim sends an event as soon as we subscribe, so a change just before this call is reported too.
	_ = c.Events(w.ctx, false, func(e tool.Event) error {
		if e.Type != tool.EventDenial {
			w.report()
		}
		return nil
	})
	select {
	case <-c.Gone():
		w.report()
	case <-w.ctx.Done():
	}
}

func (w *watcher) report() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		status, _ := w.session.Status(w.ctx)
		w.editor.Notify("_realm/status", status)
	}
}

// stop ends the reports, or the editor would hear of the state change that our own disconnecting causes.
func (w *watcher) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
}
