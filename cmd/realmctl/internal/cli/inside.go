package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"realm/spec"
)

// yieldInside hands over to the sandbox's own realmctl, which says where it is.
// The user's is often on PATH there, and would take the private home for theirs.
func yieldInside(command *cobra.Command, args []string) {
	needsNoSession := []string{"help", "completion", "policy", cobra.ShellCompRequestCmd}
	if !slices.ContainsFunc(strings.Fields(command.CommandPath()), func(word string) bool { return slices.Contains(needsNoSession, word) }) {
		// Outside there is no such file.
		_ = unix.Exec(spec.OwnDir+"/bin/realmctl", append([]string{"realmctl"}, args...), os.Environ())
	}
}
