package shim

import (
	"fmt"
	"os"
	"slices"

	"realm/shim/internal/mark"
	"realm/shim/internal/session"
)

// Inside plays realmctl for a command in the sandbox, which can reach no
// session, and returns the exit status.
func Inside(args []string) int {
	if len(args) > 0 && args[0] == "mark" {
		if err := mark.Command(args[1:], os.Stdin); err != nil {
			fmt.Fprintln(os.Stderr, "realmctl:", err)
			return 1
		}
		return 0
	}
	workspace, _ := os.ReadFile(session.WorkspaceFile)
	where := fmt.Sprintf("this is inside Realm's sandbox for %q", workspace)
	if fork, _ := os.ReadFile(session.ForkFile); len(fork) > 0 {
		where += fmt.Sprintf(", in its fork %s", fork)
	}
	const hint = "only `realmctl mark` works here; the user can run any other command in a terminal outside the sandbox"
	if len(args) == 0 || slices.Equal(args, []string{"status"}) {
		fmt.Printf("%s\n%s\n", where, hint)
		return 0
	}
	fmt.Fprintf(os.Stderr, "realmctl: POLICY_DENIED: %s\nhint: %s\n", where, hint)
	return 1
}
