package agents

import (
	"github.com/spf13/cobra"

	"realm/spec"
)

// MarkCommand is `realmctl mark`.
func MarkCommand() *cobra.Command {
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
