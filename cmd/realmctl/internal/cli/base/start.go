package base

import (
	"bytes"
	"context"

	"realm/cmd/realmctl/internal/realmimage"
	"realm/internal/hint"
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
		warnOfUnusedImage(ctx, target, c)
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

// warnOfUnusedImage is for a session that is not on the image that the user would expect.
func warnOfUnusedImage(ctx context.Context, target client.Target, c *client.Client) {
	// Most policies name none, and are not parsed.
	data, _ := spec.ReadPolicy(target.Policy)
	if !bytes.Contains(data, []byte(`"image"`)) {
		return
	}
	file, err := spec.CheckPolicy(target.Policy, data)
	if err != nil {
		return
	}
	image, live := file.For(target.Workspace).Image, c.Opened().Image
	if live != nil && (image == "" || image == live.Name) {
		return
	}
	if image != "" {
		// With an unchanged policy, this is an engine's container, which has its own image.
		if status, _ := c.Status(ctx); status.PolicyChanged {
			Warn("notice: the live session does not run on the policy's image, "+image, "run `realmctl down`, and the next session does")
		}
		return
	}
	var above string
	for path, policy := range file.Workspaces {
		if path = spec.Resolve(path); path == target.Workspace {
			return
		} else if policy.Image != "" && spec.Within(target.Workspace, path) {
			above = max(above, path)
		}
	}
	if above != "" {
		Warn("notice: this folder is a workspace of its own, and does not run on the image of "+above, "pass --workspace "+hint.Path(above)+", or give this one an entry in the policy")
	}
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
