// Package cli lists realmctl's commands, which its folders hold. The command line
// reaches a workspace only through the shim's client, and trusts no text that comes back.
package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"realm/cmd/realmctl/internal/cli/agents"
	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/cli/files"
	"realm/cmd/realmctl/internal/cli/forks"
	"realm/cmd/realmctl/internal/cli/grants"
	"realm/cmd/realmctl/internal/cli/history"
	"realm/cmd/realmctl/internal/cli/images"
	"realm/cmd/realmctl/internal/cli/inspect"
	"realm/cmd/realmctl/internal/cli/run"
	"realm/cmd/realmctl/internal/cli/sessions"
	"realm/cmd/realmctl/internal/cli/setup"
	"realm/cmd/realmctl/internal/narrow"
	"realm/shim/client"
	"realm/spec"
)

// Root returns the whole command tree.
func Root() *cobra.Command { return tree(newApp()) }

func newApp() *base.App { return &base.App{Options: client.Options{Surface: "cli"}} }

func tree(a *base.App) *cobra.Command {
	root := &cobra.Command{
		Use:     "realmctl",
		Short:   "Work freely in one folder, and touch nothing else",
		Long:    "Realm runs commands and file operations in a sandbox that holds one folder, the workspace.",
		Version: spec.Version(),
		Example: `  realmctl agent claude        a whole agent in a sandbox on this folder
  realmctl run -- make test    one command in such a sandbox
  realmctl init                grant this folder in the policy
  realmctl exec -- go build    a command in the folder's lasting session
  realmctl doctor              what is wrong with this host`,
		SilenceErrors: true, SilenceUsage: true,
	}
	addGlobalFlags(root.PersistentFlags(), a)
	addCommands(root, a)
	return root
}

func addGlobalFlags(flags *pflag.FlagSet, a *base.App) {
	flags.StringVar(&a.Options.Workspace, "workspace", "", "the workspace `folder` (default: the nearest live session, granted checkout, or here)")
	flags.StringVar(&a.Options.Fork, "fork", "", "act on the workspace's fork of this `name`, in place of the workspace")
	flags.StringVar(&a.Options.Policy, "policy", "", "the policy `file` (default: ~/.config/realm/policy.json)")
	flags.StringVar(&a.Options.StateDir, "state-dir", "", "the state `folder` (default: ~/.local/state/realm)")
	flags.BoolVar(&a.JSON, "json", false, "report in JSON")
}

func addCommands(root *cobra.Command, a *base.App) {
	_ = root.MarkPersistentFlagDirname("workspace")
	_ = root.MarkPersistentFlagDirname("state-dir")
	_ = root.RegisterFlagCompletionFunc("fork", forks.Complete(a))

	group := func(id, title string, commands ...*cobra.Command) {
		if len(commands) > 0 {
			root.AddGroup(&cobra.Group{ID: id, Title: title + ":"})
		}
		for _, c := range commands {
			c.GroupID = id
			root.AddCommand(c)
		}
	}
	group("run", "Run commands",
		agents.AgentCommand(a),
		setup.InitCommand(a),
		setup.PackagesCommand(a),
		run.Command(a),
		run.ExecCommand(a),
		run.ShellCommand(a),
	)
	group("session", "Sessions",
		sessions.UpCommand(a),
		sessions.DownCommand(a),
		sessions.StatusCommand(a),
		sessions.RetryCommand(a),
		sessions.PsCommand(a),
		sessions.EventsCommand(a),
		sessions.PruneCommand(a),
		images.Command(a),
	)
	group("files", "Files",
		files.ReadCommand(a),
		files.ListCommand(a),
		files.SearchCommand(a),
		files.WriteCommand(a),
		files.EditCommand(a),
		files.RemoveCommand(a),
	)
	group("network", "Network and grants",
		grants.AllowCommand(a),
		grants.RevokeCommand(a),
		grants.ReloadCommand(a),
		grants.ApproveCommand(a),
		grants.ForwardCommand(a),
	)
	group("changes", "Changes",
		history.Command(a),
		history.DiffCommand(a),
		history.CheckpointCommand(a),
		history.UndoCommand(a),
		forks.Command(a),
	)
	group("inspect", "Inspect",
		inspect.WhyCommand(a),
		inspect.QuarantineCommand(a),
		inspect.AuditCommand(a),
		setup.DoctorCommand(a),
		grants.PolicyCommand(a),
	)
	group("agents", "Agents",
		agents.MCPCommand(a),
		agents.ACPCommand(a),
		setup.HostCommand(a),
		agents.MarkCommand(),
	)
}

// Main runs one command line, and returns the exit status.
func Main(args []string) int {
	if status, ran := runDirectly(args); ran {
		return status
	}
	narrow.Widen()
	a := newApp()
	root := tree(a)
	root.SetArgs(args)
	// Cobra has checked flags and arguments by then, so a later error is not one of usage.
	started := false
	root.PersistentPreRunE = func(c *cobra.Command, _ []string) error {
		yieldInside(c.CommandPath(), args)
		err := errors.Join(c.ValidateRequiredFlags(), c.ValidateFlagGroups())
		if forkIsEmpty(c.Flags(), a) {
			err = errors.New("--fork is empty")
		}
		// The fork commands themselves act on the workspace.
		if started = err == nil; !c.HasParent() || c.Parent().Name() != "fork" {
			base.HintedFork = a.Options.Fork
		}
		return err
	}
	command, err := root.ExecuteC()
	if err != nil && !started {
		err = base.UsageError(err.Error())
	}
	return a.Finish(err, command.CommandPath(), command.Annotations[base.RunsCommand] != "")
}

// runDirectly runs a sound exec or run without the command tree, which would take a
// twentieth of its time. Help and mistakes are left to the tree.
func runDirectly(args []string) (status int, ran bool) {
	a, flags := newApp(), pflag.NewFlagSet("", pflag.ContinueOnError)
	addGlobalFlags(flags, a)
	execute := run.Parse(a, flags, args)
	if execute == nil || forkIsEmpty(flags, a) {
		return 0, false
	}
	path := "realmctl " + args[0]
	yieldInside(path, args)
	base.HintedFork = a.Options.Fork
	return a.Finish(execute(context.Background()), path, true), true
}

// forkIsEmpty keeps an unset variable in a script from aiming a command at the real workspace.
func forkIsEmpty(flags *pflag.FlagSet, a *base.App) bool {
	return flags.Changed("fork") && a.Options.Fork == ""
}
