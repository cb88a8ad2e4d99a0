package run

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
)

// verb is the command line of exec or run, which is read with the command tree or without.
type verb struct {
	Runner
	life    client.Lifetime
	timeout time.Duration
}

// newVerb returns nil for any other name.
func newVerb(a *base.App, name string) *verb {
	switch name {
	case "exec":
		return &verb{Runner: Runner{App: a}, life: client.Lingering}
	case "run":
		return &verb{Runner: Runner{App: a}, life: client.OneCommand}
	}
	return nil
}

func (v *verb) addFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&v.timeout, "timeout", 0, "kill the command after this long, such as 30s or 5m")
	flags.BoolVar(&v.Background, "background", false, "for a server that runs beside your own work: without the write gate, files that appear meanwhile count as yours")
	if v.life == client.OneCommand {
		flags.BoolVar(&v.Checkpoint, "checkpoint", false, "take checkpoints, so that realmctl diff and undo cover the command")
	}
	// What follows the program's name is the program's, with or without "--".
	flags.SetInterspersed(false)
}

func (v *verb) check(argv []string) error {
	switch {
	case len(argv) == 0:
		return base.UsageError("name a command after --")
	case v.timeout < 0:
		return base.UsageError("--timeout must not be negative")
	}
	return nil
}

func (v *verb) run(ctx context.Context, argv []string) error {
	return v.Execute(ctx, v.life, tool.ExecParams{Argv: argv, TimeoutMs: (v.timeout + time.Millisecond - 1).Milliseconds()})
}

func (v *verb) command(command *cobra.Command) *cobra.Command {
	v.addFlags(command.Flags())
	command.Annotations = map[string]string{base.RunsCommand: "yes"}
	command.Args = func(_ *cobra.Command, argv []string) error { return v.check(argv) }
	command.RunE = func(cmd *cobra.Command, argv []string) error { return v.run(cmd.Context(), argv) }
	return command
}

// Parse reads realmctl's arguments, given its global flags, and prints nothing.
// It returns nil unless they are an exec or a run that is ready to go.
func Parse(a *base.App, flags *pflag.FlagSet, args []string) (execute func(context.Context) error) {
	if len(args) == 0 {
		return nil
	}
	v := newVerb(a, args[0])
	if v == nil {
		return nil
	}
	v.addFlags(flags)
	flags.Usage = func() {}
	if flags.Parse(args[1:]) != nil || v.check(flags.Args()) != nil {
		return nil
	}
	return func(ctx context.Context) error { return v.run(ctx, flags.Args()) }
}
