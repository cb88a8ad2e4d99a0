package cli

import (
	"os"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/acp"
	"realm/shim/client"
	"realm/shim/tool"
)

func (a *app) acpCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "acp [-- AGENT...]", Short: "Run an ACP agent in the sandbox, or serve Realm's tools as one",
		Long: "Speaks the Agent Client Protocol on stdin and stdout. With an agent's command, runs that in the sandbox and relays it,\n" +
			"serving its file and terminal requests there; the exit status is then as for exec. Alone, serves Realm's tools.",
		Example: "  realmctl acp -- omp --mode acp\n  realmctl acp",
	}
	command.Flags().SetInterspersed(false)
	command.RunE = func(cmd *cobra.Command, argv []string) error {
		// Only protocol may go to stdout.
		a.options.Surface, a.json = "acp", false
		if len(argv) == 0 {
			return acp.Serve(cmd.Context(), a.options, os.Stdin, os.Stdout)
		}
		cmd.Annotations = map[string]string{runsCommand: "yes"}
		c, err := a.open(cmd.Context(), client.Attached)
		if err != nil {
			return err
		}
		defer c.Close()
		if err := c.StartError(); err != nil {
			return err
		}
		result, err := acp.Host(cmd.Context(), c, tool.ExecParams{Argv: argv, Cwd: subfolder(c.Target().Workspace)}, os.Stdin, os.Stdout, os.Stderr)
		if showNotices(result.Notices); err == nil && result.ExitCode != 0 {
			return exitStatus(result.ExitCode)
		}
		return err
	}
	return command
}
