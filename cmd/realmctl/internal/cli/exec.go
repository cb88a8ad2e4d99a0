package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

const exitStatuses = `The exit status is the command's, or 128+N for signal N; 124 after a timeout, 125 when Realm refuses,
126 when the program cannot be run and 127 when it is not found.`

func (a *app) execCommand() *cobra.Command {
	return a.commandRunner(client.Lingering, &cobra.Command{
		Use: "exec [--timeout D] -- ARGV...", Short: "Run a command in the workspace's session",
		Long:    "Runs a command in the session, starting that if need be. /tmp and background processes last between commands.\n\n" + exitStatuses,
		Example: "  realmctl exec -- go test ./...\n  realmctl exec --timeout 30s -- sh -c 'make && ./a.out'",
	})
}

func (a *app) runCommand() *cobra.Command {
	command := a.commandRunner(client.OneCommand, &cobra.Command{
		Use: "run [--timeout D] [--checkpoint] -- ARGV...", Short: "Run one command in a session that ends with it",
		Long:    "Runs a command in a session that ends with it. With no policy file, the workspace alone is granted.\n\n" + exitStatuses,
		Example: "  realmctl run -- make test",
	})
	command.Flags().BoolVar(&a.checkpoint, "checkpoint", false, "take checkpoints, so that realmctl diff and undo cover the command")
	return command
}

func (a *app) commandRunner(life client.Lifetime, command *cobra.Command) *cobra.Command {
	var timeout time.Duration
	command.Flags().DurationVar(&timeout, "timeout", 0, "kill the command after this long, such as 30s or 5m")
	command.Flags().BoolVar(&a.background, "background", false, "for a server that runs beside your own work: without the write gate, files that appear meanwhile count as yours")
	// What follows the program's name is the program's, with or without "--".
	command.Flags().SetInterspersed(false)
	command.Annotations = map[string]string{runsCommand: "yes"}
	command.Args = func(_ *cobra.Command, argv []string) error {
		switch {
		case len(argv) == 0:
			return usageError("name a command after --")
		case timeout < 0:
			return usageError("--timeout must not be negative")
		}
		return nil
	}
	command.RunE = func(cmd *cobra.Command, argv []string) error {
		return a.execute(cmd.Context(), life, tool.ExecParams{Argv: argv, TimeoutMs: (timeout + time.Millisecond - 1).Milliseconds()})
	}
	return command
}

func (a *app) shellCommand() *cobra.Command {
	return &cobra.Command{
		Use: "shell", Short: "Open a shell in the workspace's session", Args: cobra.NoArgs,
		Example: "  realmctl shell", Annotations: map[string]string{runsCommand: "yes"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			argv := []string{"sh", "-c", "if command -v bash >/dev/null; then exec bash; else exec sh; fi"}
			return a.execute(cmd.Context(), client.Lingering, tool.ExecParams{Argv: argv})
		},
	}
}

func (a *app) execute(ctx context.Context, life client.Lifetime, params tool.ExecParams) error {
	target, err := a.options.Resolve()
	if err != nil {
		return err
	}
	params.Cwd = subfolder(target.Workspace)
	return inSession(ctx, target, life, time.Duration(params.TimeoutMs)*time.Millisecond, func(ctx context.Context, c *client.Client, signals *relay) (*tool.ExecResult, error) {
		if a.checkpoint {
			if err := c.Call(ctx, client.Request{Tool: "checkpoint_calls", User: true}, nil); err != nil {
				return nil, err
			}
		}
		result, err := a.attach(ctx, c, params, signals)
		if ran(result) {
			_ = a.report(result, func() { showNotices(result.Notices) })
		}
		return result, err
	})
}

// ran goes by the list of notices, which only a command that ran has, if an empty one.
func ran(result *tool.ExecResult) bool { return result != nil && result.Notices != nil }

// inSession has run start one command in a working sandbox, and returns its exit status.
func inSession(ctx context.Context, target client.Target, life client.Lifetime, timeout time.Duration, run func(context.Context, *client.Client, *relay) (*tool.ExecResult, error)) (err error) {
	ctx, signals := catchSignals(ctx)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	c, err := openWithin(ctx, target, life, timeout)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.StartError(); err != nil {
		return err
	}
	result, err := run(ctx, c, signals)
	if err == nil && result.ExitCode != 0 {
		return exitStatus(result.ExitCode)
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
