package dispatch

import (
	"context"
	"slices"
)

// change is how a call may change the workspace.
type change int

const (
	// byFileTool is a change that hostfs makes.
	byFileTool change = iota
	// byCommand is a command that has neither a terminal nor the background flag.
	byCommand
	// byInteractive is a command on a terminal, or one that hosts an agent.
	byInteractive
)

// An observer runs before a call changes the workspace, and can refuse it.
// leave runs afterwards, even if the call failed or its client is gone, and
// may add to the call's Notices and Detail.
type observer func(ctx context.Context, c *Call, how change) (leave func(), err error)

// observed runs do, which may change the workspace, between the observers.
func (d *Dispatcher) observed(ctx context.Context, c *Call, how change, do func() error) error {
	var leaves []func()
	defer func() {
		for _, leave := range slices.Backward(leaves) {
			leave()
		}
	}()
	for _, enter := range d.observers {
		leave, err := enter(ctx, c, how)
		if err != nil {
			return err
		}
		leaves = append(leaves, leave)
	}
	return do()
}
