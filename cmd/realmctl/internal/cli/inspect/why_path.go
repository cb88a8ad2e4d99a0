package inspect

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/cli/files"
	"realm/internal/hint"
	"realm/shim/client"
	"realm/shim/tool"
)

func whyPath(a *base.App, cmd *cobra.Command, args []string) error {
	return files.OnFileFor(a, client.Attached, cmd, args, func(ctx context.Context, c *client.Client, path string) error {
		var why tool.WhyPathResult
		if err := c.Call(ctx, client.Request{Tool: "why_path", Params: tool.WhyPathParams{Path: path}, User: true}, &why); err != nil {
			return err
		}
		return a.Report(why, func() {
			rows := [][]string{{"path", why.Path}, {"commands", why.Commands}, {"file tools", why.FileTools}, {"because", why.Reason}}
			if why.Key != "" {
				rows = append(rows, []string{"rule", why.Rule + " (in " + why.Key + ")"})
			} else if why.Rule != "" {
				rows = append(rows, []string{"rule", why.Rule + " (built in)"})
			}
			if v := why.Variables; v != nil {
				for i, names := range [][]string{v.Real, v.Lent, v.Replaced} {
					if len(names) > 0 {
						rows = append(rows, []string{[]string{"real", "lent", "replaced"}[i], strings.Join(names, " ")})
					}
				}
			}
			if why.Change != "" {
				rows = append(rows, []string{"to change", why.Change}, []string{"", "in " + c.Target().Policy + hint.InFork(", then run `realmctl down`", base.HintedFork)})
			}
			base.Table(rows)
		})
	})
}
