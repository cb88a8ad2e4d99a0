package cli

import "github.com/spf13/cobra"

func (a *app) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "why PATH|HOST:PORT", Short: "Say which rule decides, and how to change it", Args: cobra.ExactArgs(1),
		Example: "  realmctl why .env\n  realmctl why packages.example.com:443",
		RunE: func(c *cobra.Command, args []string) error {
			if to, ok := asEndpoint(args[0]); ok {
				return a.whyEgress(c.Context(), to)
			}
			return a.whyPath(c, args)
		},
	}
}
