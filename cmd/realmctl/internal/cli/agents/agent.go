// Package agents has the commands that run an agent, or serve one.
package agents

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/catalog"
	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/cli/forks"
	"realm/cmd/realmctl/internal/cli/history"
	"realm/cmd/realmctl/internal/cli/run"
	"realm/cmd/realmctl/internal/cli/setup"
	"realm/cmd/realmctl/internal/toolchain"
	"realm/internal/launch"
	"realm/internal/outside"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// agentReport is what agent prints under --json.
type agentReport struct {
	*tool.ExecResult
	// Changes is nil if the session ended first.
	Changes *launch.Summary `json:"changes,omitempty"`
}

// AgentCommand is `realmctl agent`.
func AgentCommand(a *base.App) *cobra.Command {
	var yolo, describe bool
	command := &cobra.Command{
		Use: "agent NAME [--yolo] [--fork FORK] [-- ARGS...]", Short: "Run a coding agent wholly inside, with its login outside",
		Long: "Runs your own install of claude, codex, gemini or opencode, or an agent that the policy describes, in the workspace's session.\n" +
			"It has your settings and can reach its model, but never holds your key. Each of its tool calls can be undone.\n" +
			"With --fork it works in that fork, which is made if it is new.\n\n" + run.ExitStatuses,
		Example:     "  realmctl agent claude\n  realmctl agent codex --yolo -- exec 'make the tests pass'",
		Annotations: map[string]string{base.RunsCommand: "yes"},
		ValidArgs:   catalog.Names(&spec.Policy{}),
	}
	command.Flags().BoolVar(&yolo, "yolo", false, "turn the agent's own permission prompts off")
	command.Flags().BoolVar(&describe, "describe", false, "print the agent's description, as the policy's agents key takes it, and run nothing")
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; the agent's own flags go after --", err)
	})
	command.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
			return base.UsageError("name an agent: " + strings.Join(command.ValidArgs, ", "))
		}
		return nil
	}
	command.RunE = func(cmd *cobra.Command, args []string) error {
		options := a.Options
		target, err := options.Resolve()
		newFork := spec.CodeOf(err) == spec.NotFound
		if newFork {
			options.Fork = ""
			target, err = options.Resolve()
		}
		if err != nil {
			return err
		}
		file, err := spec.LoadPolicy(target.Policy)
		if err != nil {
			return err
		}
		policy := file.For(target.Workspace)
		params := launch.Params{Name: args[0]}
		if params.Agent, err = catalog.Find(params.Name, &policy); err == nil && yolo {
			params.Agent, err = catalog.Yolo(params.Name, params.Agent)
		}
		if err != nil {
			return err
		} else if describe {
			encoder := json.NewEncoder(os.Stdout)
			encoder.SetIndent("", "  ")
			return encoder.Encode(params.Agent)
		}
		program, err := findProgram(params.Agent.Program, target, &policy)
		if err == nil && !policy.Grants(target.Workspace) {
			err = offerInit(a, target)
		}
		if target.Fork = a.Options.Fork; err == nil && newFork {
			var made tool.Fork
			if made, err = forks.Make(cmd.Context(), target); err == nil {
				base.Warn("made "+target.String(), "")
				history.ShowLeftOut(os.Stderr, "not copied", made.LeftOut, len(made.LeftOut))
			}
		}
		if err != nil {
			return err
		}
		params.Program, params.Interpreter, params.Mounts, params.Path = program.Path, program.Interpreter, program.Mounts, program.Bin
		return runAgent(cmd.Context(), a, target, params, slices.Concat([]string{program.Path}, params.Agent.Args, args[1:]))
	}
	return command
}

// findProgram finds an agent's program and the mounts that it needs. A command could point a link or
// script at any host folder, so what a file within a command's reach points to is never mounted.
func findProgram(name string, target client.Target, policy *spec.Policy) (toolchain.Program, error) {
	host := setup.UserHost(spec.Reserve(target.Policy, target.StateDir), target.Workspace)
	runner := outside.For(target.Workspace, policy)
	return host.Program(name, func(path string) bool { return !runner.Trusts(path) })
}

// offerInit asks whether to grant the workspace. With no terminal to ask on it returns
// nil, and the shim then refuses the workspace.
func offerInit(a *base.App, target client.Target) error {
	if a.JSON || !term.IsTerminal(0) || !term.IsTerminal(2) || !run.InForeground() {
		return nil
	}
	if err := spec.Reserve(target.Policy, target.StateDir).CheckWorkspace(target.Workspace); err != nil {
		return err
	}
	if !base.Ask(fmt.Sprintf("Let agents read and write %q (realmctl init)?", target.Workspace)) {
		return spec.Errorf(spec.PolicyDenied, "%s was not granted", target.Workspace).WithHint("go to the project's folder, or run `realmctl init` here")
	}
	g, err := setup.GrantWorkspace(target, setup.IsGone(target.Policy))
	if err == nil {
		g.Describe()
	}
	return err
}

func runAgent(ctx context.Context, a *base.App, target client.Target, params launch.Params, argv []string) error {
	params.UserEnv = map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		params.UserEnv[name] = value
	}
	params.StopMark = run.NewStopMark()
	runner := run.Runner{App: a, StopMark: params.StopMark}
	return run.InSession(ctx, target, client.Attached, 0, func(ctx context.Context, c *client.Client, signals *run.Relay) (*tool.ExecResult, error) {
		var prepared launch.Prepared
		if err := c.Call(ctx, base.UserRequest(launch.Prepare, params), &prepared); err != nil {
			return nil, err
		}
		base.ShowNotices(prepared.Notices)
		if prepared.Argv != nil {
			argv = append(prepared.Argv, argv[1:]...)
		}
		result, err := runner.Attach(ctx, c, tool.ExecParams{Argv: argv, Cwd: base.Subfolder(target.Workspace)}, signals)
		if run.Ran(result) {
			report := agentReport{ExecResult: result}
			// If this fails, only the summary is lost: the history still has the agent's steps.
			_ = c.Call(ctx, base.UserRequest(launch.Summarize, struct{}{}), &report.Changes)
			_ = a.Report(report, func() {
				base.ShowNotices(result.Notices)
				if showChanges(params.Name, report.Changes); target.Fork != "" {
					base.Warn("that was in "+target.String(), fmt.Sprintf("`realmctl fork accept %s` brings the fork's work into it", target.Fork))
				}
			})
		}
		return result, err
	})
}

func showChanges(name string, s *launch.Summary) {
	switch {
	case s == nil:
		base.Warn("the session ended under "+name, "`realmctl history` lists what it had done")
	case !s.Recorded:
		base.Warn("what "+name+" changed is not on record", "`realmctl status` says why there are no checkpoints")
	case s.ChangeCounts == tool.ChangeCounts{} && len(s.LeftOut) == 0:
		base.Warn(name+" changed no file", "")
	case s.ChangeCounts == tool.ChangeCounts{}:
		base.Warn(name+" changed only what a diff leaves out, such as "+strings.Join(s.LeftOut, ", "), "`realmctl history` lists each step, and `realmctl undo --step ID` takes one back")
	default:
		paths, undo := strings.Join(s.Paths, ", "), fmt.Sprintf("`realmctl undo --step %d` takes back its last step", s.LastStep)
		if more := s.Added + s.Changed + s.Deleted - len(s.Paths); more > 0 {
			paths += fmt.Sprintf(" and %d more", more)
		}
		if len(s.LeftOut) > 0 {
			paths += "; also what a diff leaves out, such as " + strings.Join(s.LeftOut, ", ")
		}
		if s.LastTurn != 0 {
			undo = fmt.Sprintf("`realmctl undo --step %d` takes back its last turn", s.LastTurn)
		}
		base.Warn(fmt.Sprintf("%s's changes: %s: %s", name, history.DescribeCounts(s.ChangeCounts), paths),
			fmt.Sprintf("`realmctl diff --call %s` shows them; %s; `realmctl history` lists each step", s.CallID, undo))
	}
}
