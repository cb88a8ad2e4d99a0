// Package run has the commands that run a program inside, on the user's own
// streams, terminal and signals.
package run

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/unusedimage"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// ExitStatuses is the help's paragraph for every command that runs another.
const ExitStatuses = `The exit status is the command's, or 128+N for signal N; 124 after a timeout, 125 when Realm refuses,
126 when the program cannot be run and 127 when it is not found.`

// Runner runs one command on this process's own streams and signals.
type Runner struct {
	*base.App
	// Checkpoint is run's flag, and Background is exec's and run's.
	Checkpoint, Background bool
	// StopMark is agent's, and comes with the output once the agent has been suspended.
	StopMark string
}

// ExecCommand is `realmctl exec`.
func ExecCommand(a *base.App) *cobra.Command {
	return newVerb(a, "exec").command(&cobra.Command{
		Use: "exec [--timeout D] -- ARGV...", Short: "Run a command in the workspace's session",
		Long:    "Runs a command in the session, starting that if need be. /tmp and background processes last between commands.\n\n" + ExitStatuses,
		Example: "  realmctl exec -- go test ./...\n  realmctl exec --timeout 30s -- sh -c 'make && ./a.out'",
	})
}

// Command is `realmctl run`.
func Command(a *base.App) *cobra.Command {
	return newVerb(a, "run").command(&cobra.Command{
		Use: "run [--timeout D] [--checkpoint] -- ARGV...", Short: "Run one command in a session that ends with it",
		Long:    "Runs a command in a session that ends with it. With no policy file, the workspace alone is granted.\n\n" + ExitStatuses,
		Example: "  realmctl run -- make test",
	})
}

// ShellCommand is `realmctl shell`.
func ShellCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "shell", Short: "Open a shell in the workspace's session", Args: cobra.NoArgs,
		Example: "  realmctl shell", Annotations: map[string]string{base.RunsCommand: "yes"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			argv := []string{"sh", "-c", "if command -v bash >/dev/null; then exec bash; else exec sh; fi"}
			r := &Runner{App: a}
			return r.Execute(cmd.Context(), client.Lingering, tool.ExecParams{Argv: argv})
		},
	}
}

// Execute runs params in the current folder, in a session that it starts if need be.
func (r *Runner) Execute(ctx context.Context, life client.Lifetime, params tool.ExecParams) error {
	target, err := r.Options.Resolve()
	if err != nil {
		return err
	}
	params.Cwd = base.Subfolder(target.Workspace)
	return InSession(ctx, target, life, time.Duration(params.TimeoutMs)*time.Millisecond, func(ctx context.Context, c *client.Client, signals *Relay) (*tool.ExecResult, error) {
		if r.Checkpoint {
			if err := c.Call(ctx, client.Request{Tool: "checkpoint_calls", User: true}, nil); err != nil {
				return nil, err
			}
		}
		result, err := r.Attach(ctx, c, params, signals)
		if Ran(result) {
			_ = r.Report(result, func() { base.ShowNotices(result.Notices) })
		}
		return result, err
	})
}

// Ran goes by the list of notices, which only a command that ran has, if an empty one.
func Ran(result *tool.ExecResult) bool { return result != nil && result.Notices != nil }

// InSession has run start one command in a working sandbox, and returns its exit status.
func InSession(ctx context.Context, target client.Target, life client.Lifetime, timeout time.Duration, run func(context.Context, *client.Client, *Relay) (*tool.ExecResult, error)) (err error) {
	ctx, signals := catchSignals(ctx)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	// Most commands join a live session as they start. With a timeout or a terminal, the session must answer
	// first: if it hangs, the one can then say that nothing ran, and the other still has its Ctrl-C.
	if life == client.Lingering && timeout == 0 && !onTerminal() && !unusedimage.Possible(target) {
		if c, _ := target.Connect(); c != nil {
			result, err := run(ctx, c, signals)
			if c.Leave(); !errors.Is(err, client.ErrNotJoined) || ctx.Err() != nil {
				return exitStatus(result, err)
			}
		}
	}
	c, err := base.Start(ctx, target, func() (*client.Client, error) { return openWithin(ctx, target, life, timeout) })
	if err != nil {
		return err
	}
	defer c.Leave()
	if err := c.StartError(); err != nil {
		return err
	}
	return exitStatus(run(ctx, c, signals))
}

func exitStatus(result *tool.ExecResult, err error) error {
	if err == nil && result.ExitCode != 0 {
		return base.ExitStatus(result.ExitCode)
	}
	return err
}

// startGrace is how long a session may take to answer, besides a command's timeout.
const startGrace = 5 * time.Second

func openWithin(ctx context.Context, target client.Target, life client.Lifetime, timeout time.Duration) (*client.Client, error) {
	if timeout == 0 {
		return target.Open(ctx, life)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout+startGrace)
	defer cancel()
	c, err := target.Open(ctx, life)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = spec.Errorf(spec.ToolTimeout, "the timeout of %v passed before the session answered, and the command was not run", timeout).
			WithHint("`realmctl up` starts a session ahead of time, and `realmctl down` ends one that hangs")
	}
	return c, err
}
