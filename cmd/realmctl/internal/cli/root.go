// Package cli is realmctl's command line. It reaches a workspace only through
// the shim's client, and trusts no text that comes back.
package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"realm/shim/client"
	"realm/spec"
)

// app is what every command shares.
type app struct {
	options client.Options
	json    bool
	// checkpoint is run's flag.
	checkpoint bool
	// background is exec's and run's.
	background bool
	// stopMark is agent's, and comes with the output once the agent has been suspended.
	stopMark string
	// reported says that stdout already has a JSON value.
	reported bool
}

// Exit statuses. A command that runs another has its own, since it must leave
// the small numbers to that one.
const (
	exitRefused, exitUsage    = 1, 2
	exitTimeout, exitNotRun   = 124, 125
	runsCommand               = "runs-command"
	groupRun, groupSession    = "run", "session"
	groupFiles, groupInspect  = "files", "inspect"
	groupChanges              = "changes"
	groupAgents, groupNetwork = "agents", "network"
)

// exitStatus ends realmctl with a status and no further message.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Root returns the whole command tree.
func Root() *cobra.Command { return new(app).root() }

func (a *app) root() *cobra.Command {
	a.options.Surface = "cli"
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
	flags := root.PersistentFlags()
	flags.StringVar(&a.options.Workspace, "workspace", "", "the workspace `folder` (default: the nearest live session, granted checkout, or here)")
	flags.StringVar(&a.options.Fork, "fork", "", "act on the workspace's fork of this `name`, in place of the workspace")
	flags.StringVar(&a.options.Policy, "policy", "", "the policy `file` (default: ~/.config/realm/policy.json)")
	flags.StringVar(&a.options.StateDir, "state-dir", "", "the state `folder` (default: ~/.local/state/realm)")
	flags.BoolVar(&a.json, "json", false, "report in JSON")
	_ = root.MarkPersistentFlagDirname("workspace")
	_ = root.MarkPersistentFlagDirname("state-dir")
	_ = root.RegisterFlagCompletionFunc("fork", a.completeFork)

	group := func(id, title string, commands ...*cobra.Command) {
		if len(commands) > 0 {
			root.AddGroup(&cobra.Group{ID: id, Title: title + ":"})
		}
		for _, c := range commands {
			c.GroupID = id
			root.AddCommand(c)
		}
	}
	group(groupRun, "Run commands",
		a.agentCommand(),
		a.initCommand(),
		a.runCommand(),
		a.execCommand(),
		a.shellCommand(),
	)
	group(groupSession, "Sessions",
		a.upCommand(),
		a.downCommand(),
		a.statusCommand(),
		a.retryCommand(),
		a.psCommand(),
		a.eventsCommand(),
		a.pruneCommand(),
	)
	group(groupFiles, "Files",
		a.readCommand(),
		a.listCommand(),
		a.searchCommand(),
		a.writeCommand(),
		a.editCommand(),
		a.removeCommand(),
	)
	group(groupNetwork, "Network and grants",
		a.allowCommand(),
		a.revokeCommand(),
		a.reloadCommand(),
		a.approveCommand(),
		a.forwardCommand(),
	)
	group(groupChanges, "Changes",
		a.historyCommand(),
		a.diffCommand(),
		a.checkpointCommand(),
		a.undoCommand(),
		a.forkCommand(),
	)
	group(groupInspect, "Inspect",
		a.whyCommand(),
		a.quarantineCommand(),
		a.auditCommand(),
		a.doctorCommand(),
		a.policyCommand(),
	)
	group(groupAgents, "Agents",
		a.mcpCommand(),
		a.acpCommand(),
		a.hostCommand(),
		markCommand(),
	)
	return root
}

// Main runs one command line, and returns the exit status.
func Main(args []string) int {
	a := new(app)
	root := a.root()
	root.SetArgs(args)
	// Cobra has checked flags and arguments by then, so a later error is not one of usage.
	started := false
	root.PersistentPreRunE = func(c *cobra.Command, _ []string) error {
		yieldInside(c, args)
		err := errors.Join(c.ValidateRequiredFlags(), c.ValidateFlagGroups())
		// An unset variable in a script must not aim a command at the real workspace.
		if c.Flags().Changed("fork") && a.options.Fork == "" {
			err = errors.New("--fork is empty")
		}
		// The fork commands themselves act on the workspace.
		if started = err == nil; !c.HasParent() || c.Parent().Name() != "fork" {
			hintedFork = a.options.Fork
		}
		return err
	}
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	status := exitRefused
	if _, misused := errors.AsType[usageError](err); misused || !started {
		status = exitUsage
		fmt.Fprintf(os.Stderr, "realmctl: %v\nhint: see `%s --help`\n", err, command.CommandPath())
	} else {
		a.refuse(spec.Classify(err, spec.Internal))
	}
	switch {
	case command.Annotations[runsCommand] == "":
		return status
	case spec.CodeOf(err) == spec.ToolTimeout:
		return exitTimeout
	}
	return exitNotRun
}

// usageError is bad usage that only the command itself can see.
type usageError string

func (e usageError) Error() string { return string(e) }

// parent makes a command that only holds others, and refuses a misspelt one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	c := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return usageError(use + " needs a subcommand")
	}}
	c.AddCommand(children...)
	return c
}
