package base

import (
	"context"
	"time"

	"realm/shim/client"
	"realm/spec"
)

// Open attaches to the workspace's session, starting it if need be.
func (a *App) Open(ctx context.Context, life client.Lifetime) (*client.Client, error) {
	target, err := a.Options.Resolve()
	if err != nil {
		return nil, err
	}
	return target.Open(ctx, life)
}

// Connect reaches the workspace's session, and fails if there is none.
func (a *App) Connect() (*client.Client, error) {
	target, err := a.Options.Resolve()
	if err != nil {
		return nil, err
	}
	return target.Connect()
}

// Call runs one tool as the user, in a session that it starts if need be.
func (a *App) Call(ctx context.Context, name string, params, value any) error {
	c, err := a.Open(ctx, client.Lingering)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Call(ctx, client.Request{Tool: name, Params: params, User: true}, value)
}

// UserRequest is a call that the user makes, with its progress on stderr.
func UserRequest(name string, params any) client.Request {
	return client.Request{Tool: name, Params: params, User: true, Progress: func(message string) { Warn(message, "") }}
}

// StatusWait is above the time that a shim gives its own probe.
const StatusWait = 10 * time.Second

// AwaitSession polls, since a workspace with no session has nothing to wait on.
func (a *App) AwaitSession() (c *client.Client, waited bool, err error) {
	c, err = a.Connect()
	if waited = spec.CodeOf(err) == spec.RealmUnbound; waited {
		Warn("waiting for a session", "")
	}
	for spec.CodeOf(err) == spec.RealmUnbound {
		time.Sleep(100 * time.Millisecond)
		c, err = a.Connect()
	}
	return c, waited, err
}
