package shim

import (
	"context"

	"realm/shim/client"
	"realm/spec"
)

// RuntimeHost serves package sandbox/runtime, which may import neither the
// client nor hostfs.
type RuntimeHost struct{}

// Places fills in the defaults of the policy file and the state folder.
func (RuntimeHost) Places(policy, stateDir string) (spec.Reserved, error) {
	target, err := client.Options{Workspace: "/", Policy: policy, StateDir: stateDir}.Resolve()
	return spec.Reserve(target.Policy, target.StateDir), err
}

// Masks returns the masks that a workspace needs now, by their host paths.
func (RuntimeHost) Masks(policy *spec.Policy, workspace string) ([]spec.Mask, error) {
	return nil, spec.Errorf(spec.PolicyDenied, "this release cannot mask a bound workspace")
}

// Attach starts a workspace's session on a created container.
func (RuntimeHost) Attach(places spec.Reserved, workspace, root, id string) error {
	target, err := client.Options{Workspace: workspace, Policy: places.Policy, StateDir: places.StateDir, Surface: "runtime"}.Resolve()
	if err != nil {
		return err
	}
	return target.Host(context.Background(), root, id)
}
