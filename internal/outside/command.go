package outside

import (
	"context"
	"os/exec"
	"time"
)

// Command prepares argv as Run would, for a caller that wants its streams.
func (r Runner) Command(ctx context.Context, argv []string) (*exec.Cmd, error) {
	program, err := r.find(argv[0])
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, argv[1:]...)
	cmd.Dir, cmd.Env = "/", r.Environ()
	// An agent that the program starts may keep its output open.
	cmd.WaitDelay = time.Second
	return cmd, nil
}
