package shim

import (
	"context"
	"os"
	"path/filepath"

	"realm/hostfs/guard"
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

// Masks returns those that a workspace, or one of the policy's mounts, needs now.
func (RuntimeHost) Masks(policy *spec.Policy, tree spec.Mount, isWorkspace bool) ([]spec.Mask, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	trees := []spec.Mount{tree}
	if !isWorkspace {
		// A survey begins with a workspace.
		empty, err := os.MkdirTemp("", "realm-empty-")
		if err != nil {
			return nil, err
		}
		defer os.Remove(empty)
		trees = []spec.Mount{{Source: spec.Resolve(empty)}, tree}
	}
	report, err := guard.Survey(policy, trees, []string{self, filepath.Join(filepath.Dir(self), "realmctl")}, false)
	if err != nil {
		return nil, err
	}
	return report.Masks, nil
}

// Attach starts a workspace's session on a created container.
func (RuntimeHost) Attach(places spec.Reserved, workspace, root, id string) error {
	target, err := client.Options{Workspace: workspace, Policy: places.Policy, StateDir: places.StateDir, Surface: "runtime"}.Resolve()
	if err != nil {
		return err
	}
	return target.Host(context.Background(), root, id)
}
