package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"realm/spec"
)

// yieldInside replaces this process with the sandbox's own realmctl, if it runs in a
// sandbox. The user's realmctl is often on PATH there, and would take the private home
// for the user's; the sandbox's own explains that it is inside.
func yieldInside(commandPath string, args []string) {
	const own = spec.OwnDir + "/bin/realmctl"
	// Outside there is no such file.
	if unix.Access(own, unix.F_OK) != nil {
		return
	}
	needsNoSession := []string{"help", "completion", "policy", cobra.ShellCompRequestCmd}
	if !slices.ContainsFunc(strings.Fields(commandPath), func(word string) bool { return slices.Contains(needsNoSession, word) }) {
		_ = unix.Exec(own, append([]string{"realmctl"}, args...), os.Environ())
	}
}
