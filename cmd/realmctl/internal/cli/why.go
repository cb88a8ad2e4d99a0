package cli

import "github.com/spf13/cobra"

func (a *app) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "why HOST:PORT", Short: "Say which rule decides, and how to change it", Args: cobra.ExactArgs(1),
		Example: "  realmctl why packages.example.com:443",
		RunE: func(c *cobra.Command, args []string) error {
			if to, ok := asEndpoint(args[0]); ok {
				return a.whyEgress(c.Context(), to)
			}
			return usageError("name a HOST:PORT")
		},
	}
}
