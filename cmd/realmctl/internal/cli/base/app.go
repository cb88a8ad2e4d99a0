// Package base has what every command uses: the global flags, output, exit statuses
// and the way to a session.
package base

import (
	"github.com/spf13/cobra"

	"realm/shim/client"
)

// App is what every command shares.
type App struct {
	// Options and JSON are the global flags.
	Options client.Options
	JSON    bool
	// Reported says that stdout already has a JSON value, or must get none.
	Reported bool
}

// Parent makes a command that only holds others, and refuses a misspelt one.
func Parent(use, short string, children ...*cobra.Command) *cobra.Command {
	c := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return UsageError(use + " needs a subcommand")
	}}
	c.AddCommand(children...)
	return c
}
