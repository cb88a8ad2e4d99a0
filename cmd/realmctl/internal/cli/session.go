package cli

import (
	"context"
	"os"
	"path/filepath"

	"realm/shim/client"
	"realm/spec"
)

// open attaches to the workspace's session, starting it if need be.
func (a *app) open(ctx context.Context, life client.Lifetime) (*client.Client, error) {
	target, err := a.options.Resolve()
	if err != nil {
		return nil, err
	}
	return target.Open(ctx, life)
}

// connect reaches the workspace's session, and fails if there is none.
func (a *app) connect() (*client.Client, error) {
	target, err := a.options.Resolve()
	if err != nil {
		return nil, err
	}
	return target.Connect()
}

// call runs one tool as the user, in a session that it starts if need be.
func (a *app) call(ctx context.Context, name string, params, value any) error {
	c, err := a.open(ctx, client.Lingering)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Call(ctx, client.Request{Tool: name, Params: params, User: true}, value)
}

// subfolder returns the current folder relative to the workspace, or "." if
// it lies outside.
func subfolder(workspace string) string {
	here, err := os.Getwd()
	if err != nil {
		return "."
	}
	if here = spec.Resolve(here); !spec.Within(here, workspace) {
		return "."
	}
	rel, _ := filepath.Rel(workspace, here)
	return rel
}
