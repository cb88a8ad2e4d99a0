package hosted

import (
	"fmt"

	"github.com/opencontainers/runc/libcontainer"

	"realm/sandbox/internal/inspect"
	"realm/sandbox/internal/limits"
	"realm/sandbox/internal/mounter"
	"realm/spec"
	"realm/spec/profile"
)

// Confirm applies masks to a container that is created but not started, then
// verifies its profile and limits from the kernel's view.
func Confirm(container *libcontainer.Container, masks []spec.Mask, want profile.Expect, bounds spec.Limits) error {
	state, err := container.State()
	if err != nil {
		return err
	}
	if len(masks) > 0 {
		client, err := mounter.NewClient(state.InitProcessPid)
		if err != nil {
			return err
		}
		defer client.Close()
		if err := client.Apply(mounter.Batch{Masks: masks}); err != nil {
			return fmt.Errorf("apply masks: %w", err)
		}
	}
	if err := inspect.Verify(state.InitProcessPid, want); err != nil || !bounds.Required {
		return err
	}
	return limits.Measure(state.InitProcessPid, state.CgroupPaths, bounds, limits.NoDelegation).Required()
}
