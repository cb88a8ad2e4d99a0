// Package inspect has the commands that explain a refusal, and show what is on record.
package inspect

import (
	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
)

// WhyCommand is `realmctl why`.
func WhyCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "why PATH|HOST:PORT", Short: "Say which rule decides, and how to change it", Args: cobra.ExactArgs(1),
		Example: "  realmctl why .env\n  realmctl why packages.example.com:443",
		RunE: func(c *cobra.Command, args []string) error {
			if to, ok := asEndpoint(args[0]); ok {
				return whyEgress(c.Context(), a, to)
			}
			return whyPath(a, c, args)
		},
	}
}
