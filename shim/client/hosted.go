package client

import (
	"context"
	"os"

	"realm/internal/hint"
	"realm/shim/internal/lite"
	"realm/spec"
)

// Host starts the workspace's session on a container that realm-shim has
// created for an engine, in the runtime's root folder. The session lasts as
// long as the container. Only realm-shim calls it.
func (t Target) Host(ctx context.Context, root, id string) (err error) {
	if t.options.Shim, err = os.Executable(); err != nil {
		return err
	}
	t.hosted = []string{root, id}
	c, spawned, err := t.reach(ctx)
	if err != nil {
		return err
	}
	defer c.hangUp()
	if !spawned {
		return spec.Errorf(spec.PolicyDenied, "%s already has a session", t.Workspace).
			WithHint("end it with `realmctl down --workspace %s`", hint.Path(t.Workspace))
	}
	if err := c.join(ctx, &lite.CreateRequest{PolicyPath: t.Policy, Persistent: true}, true); err != nil {
		return err
	}
	return c.startErr
}
