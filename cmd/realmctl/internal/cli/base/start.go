package base

import (
	"context"

	"realm/cmd/realmctl/internal/realmimage"
	"realm/cmd/realmctl/internal/unusedimage"
	"realm/internal/outside"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// Opener is a client.Target's Open, with its arguments.
type Opener func() (*client.Client, error)

// Start opens a session for commands. If the policy's image has never been
// pulled, it does that, and opens the session again.
func Start(ctx context.Context, target client.Target, open Opener) (*client.Client, error) {
	c, err := open()
	if err != nil {
		return c, err
	}
	if !lacksImage(c) {
		if amiss, remedy := unusedimage.Check(ctx, c); amiss != "" {
			Warn("notice: "+amiss, remedy)
		}
		return c, nil
	}
	c.Close()
	file, err := spec.LoadPolicy(target.Policy)
	if err != nil {
		return nil, err
	}
	policy := file.For(target.Workspace)
	if policy.Image != "" {
		if _, err := realmimage.Pull(ctx, outside.For(target.Workspace, &policy), target.StateDir, policy.Image, true); err != nil {
			return nil, err
		}
	}
	if c, err = open(); err != nil || !lacksImage(c) {
		return c, err
	}
	return Retried(ctx, c, open)
}

// lacksImage goes by the status, since only the client that started a session gets its error.
func lacksImage(c *client.Client) bool {
	status := c.Opened()
	return status.State == tool.Error && status.Image != nil && status.Image.Digest == ""
}

// Retried is for a session that another client has kept in the error state, once
// the cause has been removed. It closes failed.
func Retried(ctx context.Context, failed *client.Client, open Opener) (*client.Client, error) {
	defer failed.Close()
	// The client that opens next learns the outcome.
	_ = failed.Call(ctx, client.Request{Tool: "retry", User: true}, nil)
	return open()
}
