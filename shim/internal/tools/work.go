package tools

import (
	"context"
	"slices"

	"realm/hostfs/checkpoint"
)

// writer says what makes a call's changes.
type writer int

const (
	// byFileTool is hostfs.
	byFileTool writer = iota
	// byCommand is a command that has neither a terminal nor the background flag.
	byCommand
	// byInteractive is a command on a terminal, or one that hosts an agent.
	byInteractive
	// byJob is a command that goes on after its call has returned.
	byJob
)

// work is an admitted call that may change the workspace.
type work struct {
	*admitted
	how writer
	// summary names the step of a file tool, and command, which is the argv or
	// the script alone, names that of a command.
	summary string
	command []string
	// agent is set if the command is one that `realmctl agent` started.
	agent *hostedAgent
	// span records the changes. It is set by observed, if the session keeps a history.
	span *checkpoint.Span
	// failed says that the command did not exit with status 0.
	failed bool
	// outlived says that a job has started, and will end the span and the guard's call itself.
	outlived bool
}

// An observer runs before a call changes the workspace, and can stop it.
// leave runs afterwards, even if the call failed or its client is gone, and
// may add to the call's Notices and Detail.
type observer func(w *work, ctx context.Context) (leave func(), err error)

// observers are entered in order and left in reverse.
var observers = [...]observer{(*work).recordStep, (*work).hearMarks, (*work).watchEgress, (*work).watchUnsigned, (*work).guardPaths}

// observed runs do, which may change the workspace, between the observers.
func (w *work) observed(ctx context.Context, do func() error) error {
	leaves := make([]func(), 0, len(observers))
	defer func() {
		for _, leave := range slices.Backward(leaves) {
			leave()
		}
	}()
	for _, enter := range observers {
		leave, err := enter(w, ctx)
		if err != nil {
			return err
		}
		leaves = append(leaves, leave)
	}
	return do()
}
