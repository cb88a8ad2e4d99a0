package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"realm/spec"
)

func markCommand() *cobra.Command {
	return &cobra.Command{
		Use: "mark prompt|tool|done|stop [LABEL... | --hook]", Short: "From an agent's hook, say where a turn or a tool call begins and ends",
		Long: "Works only in a process that `realmctl agent` started. It names steps in the history, and grants nothing.\n" +
			"With --hook, the label comes from the JSON on stdin, and a failure is passed over.",
		Example:            "  realmctl mark tool 'rename the package'",
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(*cobra.Command, []string) error {
			return spec.Errorf(spec.PolicyDenied, "a mark can be made only inside the sandbox").WithHint("outside, `realmctl checkpoint` marks the workspace as it is")
		},
	}
}

// yieldInside hands over to the sandbox's own realmctl, which says where it is.
// The user's is often on PATH there, and would take the private home for theirs.
func yieldInside(command *cobra.Command, args []string) {
	needsNoSession := []string{"help", "completion", "policy", cobra.ShellCompRequestCmd}
	if !slices.ContainsFunc(strings.Fields(command.CommandPath()), func(word string) bool { return slices.Contains(needsNoSession, word) }) {
		// Outside there is no such file.
		_ = unix.Exec(spec.OwnDir+"/bin/realmctl", append([]string{"realmctl"}, args...), os.Environ())
	}
}
