package agents

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/spec"
)

// MCPCommand is `realmctl mcp`.
func MCPCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "mcp", Short: "Serve Realm's tools to an agent over MCP, on stdin and stdout", Args: cobra.NoArgs,
		Long: "Serve Realm's tools over the Model Context Protocol, on stdin and stdout. An agent's host\n" +
			"starts this: see `realmctl host install`. The session begins with the first call.",
		Example: "  realmctl host install claude\n  realmctl mcp --workspace ~/src/app",
		RunE: func(*cobra.Command, []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			server := filepath.Join(filepath.Dir(self), "realm-mcp")
			argv := []string{server, "--workspace", a.Options.Workspace, "--fork", a.Options.Fork, "--policy", a.Options.Policy, "--state-dir", a.Options.StateDir}
			err = syscall.Exec(server, argv, os.Environ())
			// Even under --json, stdout is for the protocol alone.
			a.Reported = true
			return spec.Errorf(spec.NotFound, "cannot run %s: %w", server, err).WithHint("install it beside realmctl with `make install`")
		},
	}
}
