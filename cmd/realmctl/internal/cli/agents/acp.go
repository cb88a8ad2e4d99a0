package agents

import (
	"os"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/acp"
	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
)

// ACPCommand is `realmctl acp`.
func ACPCommand(a *base.App) *cobra.Command {
	command := &cobra.Command{
		Use: "acp [-- AGENT...]", Short: "Run an ACP agent in the sandbox, or serve Realm's tools as one",
		Long: "Speaks the Agent Client Protocol on stdin and stdout. With an agent's command, runs that in the sandbox and relays it,\n" +
			"serving its file and terminal requests there; the exit status is then as for exec. Alone, serves Realm's tools.",
		Example: "  realmctl acp -- omp --mode acp\n  realmctl acp",
	}
	command.Flags().SetInterspersed(false)
	command.RunE = func(cmd *cobra.Command, argv []string) error {
		// Only protocol may go to stdout.
		a.Options.Surface, a.JSON = "acp", false
		if len(argv) == 0 {
			return acp.Serve(cmd.Context(), a.Options, os.Stdin, os.Stdout)
		}
		cmd.Annotations = map[string]string{base.RunsCommand: "yes"}
		target, err := a.Options.Resolve()
		if err != nil {
			return err
		}
		c, err := base.Start(cmd.Context(), target, func() (*client.Client, error) { return target.Open(cmd.Context(), client.Attached) })
		if err != nil {
			return err
		}
		defer c.Close()
		if err := c.StartError(); err != nil {
			return err
		}
		result, err := acp.Host(cmd.Context(), c, tool.ExecParams{Argv: argv, Cwd: base.Subfolder(c.Target().Workspace)}, os.Stdin, os.Stdout, os.Stderr)
		if base.ShowNotices(result.Notices); err == nil && result.ExitCode != 0 {
			return base.ExitStatus(result.ExitCode)
		}
		return err
	}
	return command
}
