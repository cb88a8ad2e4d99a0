package inspect

import (
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/tool"
)

// QuarantineCommand is `realmctl quarantine`.
func QuarantineCommand(a *base.App) *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error { return listQuarantine(a, cmd) }
	c := &cobra.Command{
		Use: "quarantine", Short: "List and restore what was moved out of the workspace", Args: cobra.NoArgs,
		Long:    "A hook, editor setting or the like that a command made for the host to run is moved to the state folder. Nothing is deleted.",
		Example: "  realmctl quarantine\n  realmctl quarantine restore 5f3a9c1e",
		RunE:    list,
	}
	c.AddCommand(&cobra.Command{
		Use: "list", Short: "List the items, oldest first", Args: cobra.NoArgs,
		Example: "  realmctl quarantine list --json",
		RunE:    list,
	}, &cobra.Command{
		Use: "restore ID", Short: "Put an item back where it was", Args: cobra.ExactArgs(1),
		Long:    "Puts an item back, and protects it from then on. Read it first: the host will run or obey it.",
		Example: "  realmctl quarantine restore 5f3a9c1e",
		RunE: func(cmd *cobra.Command, args []string) error {
			var item tool.Quarantined
			if err := a.Call(cmd.Context(), "quarantine_restore", tool.RestoreParams{ID: args[0]}, &item); err != nil {
				return err
			}
			return a.Report(item, func() { base.Say("restored %s", item.Path) })
		},
	})
	return c
}

func listQuarantine(a *base.App, cmd *cobra.Command) error {
	var list tool.QuarantineList
	if err := a.Call(cmd.Context(), "quarantine_list", nil, &list); err != nil {
		return err
	}
	return a.Report(list, func() {
		if len(list.Items) == 0 {
			base.Say("nothing is in quarantine")
			return
		}
		rows := [][]string{{"ID", "TIME", "PATH", "WHY"}}
		for _, item := range list.Items {
			rows = append(rows, []string{item.ID, item.At.Local().Format(time.DateTime), item.Path, item.Reason})
		}
		base.Table(rows)
		if list.Omitted > 0 {
			base.Say("%d older items are not shown", list.Omitted)
		}
		base.Say("each is kept as %s/ID/item", filepath.Dir(filepath.Dir(list.Items[0].StoredAt)))
	})
}
