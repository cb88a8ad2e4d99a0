package grants

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/tool"
)

// ForwardCommand is `realmctl forward`.
func ForwardCommand(a *base.App) *cobra.Command {
	var stop bool
	c := &cobra.Command{
		Use: "forward [PORT[:HOSTPORT]]", Short: "Show a sandbox port on this machine's loopback", Args: cobra.MaximumNArgs(1),
		Long: "Shows a server in the sandbox at 127.0.0.1 on this machine, until the session ends. A HOSTPORT of 0 takes any free port. With no port, lists the forwards.",
		Example: `  realmctl forward 3000
  realmctl forward 3000:8080
  realmctl forward --stop 3000`,
		RunE: func(c *cobra.Command, args []string) (err error) {
			params := tool.ForwardParams{Stop: stop}
			if len(args) == 1 {
				params.Port, params.HostPort, err = parseForward(args[0])
			} else if stop {
				err = base.UsageError("--stop needs the PORT inside the sandbox")
			}
			if err != nil {
				return err
			}
			return forward(c.Context(), a, params)
		},
	}
	c.Flags().BoolVar(&stop, "stop", false, "end the forward of PORT")
	return c
}

func parseForward(arg string) (port, hostPort int, err error) {
	inner, outer, both := strings.Cut(arg, ":")
	if !both {
		outer = inner
	}
	in, inErr := strconv.ParseUint(inner, 10, 16)
	out, outErr := strconv.ParseUint(outer, 10, 16)
	if inErr != nil || outErr != nil || in == 0 {
		return 0, 0, base.UsageError(fmt.Sprintf("%.40q is not PORT or PORT:HOSTPORT, with ports from 1 to 65535", arg))
	}
	return int(in), int(out), nil
}

func forward(ctx context.Context, a *base.App, params tool.ForwardParams) (err error) {
	value := tool.Forwards{Forwards: []tool.Forward{}}
	if params.Port == 0 || params.Stop {
		_, err = callLive(ctx, a, "forward", params, &value)
	} else {
		err = a.Call(ctx, "forward", params, &value)
	}
	if err != nil {
		return err
	}
	return a.Report(value, func() {
		if params.Stop {
			base.Say("port %d is not forwarded", params.Port)
		} else if len(value.Forwards) == 0 {
			base.Say("no port is forwarded")
		}
		for _, f := range value.Forwards {
			if params.Port == 0 || params.Port == f.Port {
				base.Say("127.0.0.1:%d leads to port %d in the sandbox", f.HostPort, f.Port)
			}
		}
	})
}
