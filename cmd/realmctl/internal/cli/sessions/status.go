package sessions

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// StatusCommand is `realmctl status`.
func StatusCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show the session's state, what is enforced and what runs", Args: cobra.NoArgs,
		Example: "  realmctl status\n  realmctl status --json | jq .limits",
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			status, err := probe(cmd.Context(), target)
			if err != nil {
				return err
			}
			return a.Report(status, func() { describeStatus(status) })
		},
	}
}

func probe(ctx context.Context, target client.Target) (tool.Activity, error) {
	c, err := target.Connect()
	if spec.CodeOf(err) == spec.RealmUnbound {
		policy := spec.DefaultPolicy()
		if file, err := spec.LoadPolicy(target.Policy); err == nil {
			policy = file.For(target.Workspace)
		}
		status := tool.Status{State: tool.Unbound, Reason: "no workspace", WorkspaceRoot: target.Workspace, Fork: target.Fork, Limits: policy.Limits.Unenforced()}
		return tool.Activity{Status: status, Commands: []tool.Running{}, Forwards: []tool.Forward{}}, nil
	} else if err != nil {
		return tool.Activity{}, err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, base.StatusWait)
	defer cancel()
	status, err := c.Activity(ctx)
	if ctx.Err() != nil {
		err = spec.Errorf(spec.ShimUnreachable, "the shim did not answer within %v", base.StatusWait)
	}
	return status, err
}

// placeOf names a session's workspace, or its fork.
func placeOf(s tool.Status) string {
	return client.Target{Workspace: s.WorkspaceRoot, Fork: s.Fork}.String()
}

func describeStatus(s tool.Activity) {
	if s.ShimPid == 0 {
		base.Say("%s has no session (unbound)", placeOf(s.Status))
		return
	}
	rows := [][]string{
		{"workspace", placeOf(s.Status)},
		{"state", fmt.Sprintf("%s (%s) since %s", s.State, s.Reason, s.LastTransitionAt.Local().Format(time.DateTime))},
		{"policy", fmt.Sprintf("%s (%s)", s.PolicyPath, s.Mode)},
		{"shim", fmt.Sprintf("pid %d, version %s", s.ShimPid, s.ShimVersion)},
	}
	if s.Image != nil {
		rows = append(rows, []string{"image", s.Image.Name}, []string{"digest", cmp.Or(s.Image.Digest, "none: it has not been pulled")})
	}
	for name, limit := range s.Limits.All() {
		value := strconv.FormatFloat(limit.Value, 'f', -1, 64)
		if name == "memoryBytes" {
			value = text.Bytes(int64(limit.Value))
		}
		if limit.Enforced {
			rows = append(rows, []string{name, value + ", enforced by " + limit.By})
		} else {
			rows = append(rows, []string{name, value + ", NOT enforced: " + limit.Detail})
		}
	}
	rows = append(rows, writeGateRows(s.Status)...)
	for _, c := range s.Commands {
		rows = append(rows, []string{"running", describeRunning(c)})
	}
	for _, f := range s.Forwards {
		rows = append(rows, []string{"forward", fmt.Sprintf("port %d at 127.0.0.1:%d", f.Port, f.HostPort)})
	}
	base.Table(rows)
	if s.PolicyChanged {
		base.Warn("notice: the policy has changed since this session read it", "run `realmctl reload` to apply it")
	}
	if s.ShimVersion != spec.Version() {
		base.Warn("notice: the session runs another version than this realmctl, "+spec.Version(), "run `realmctl down` to change over")
	}
}

func describeRunning(c tool.Running) string { return fmt.Sprintf("%s (pid %d)", c.Command, c.Pid) }

func writeGateRows(s tool.Status) [][]string {
	switch {
	case s.WriteGate.Active:
		return [][]string{{"write gate", "active"}}
	case s.ContainerID == "":
		// With no container no command can run, so there is no missing gate to warn of.
		return nil
	}
	// An older shim gives no reason.
	rows := [][]string{{"write gate", "NOT active: " + cmp.Or(s.WriteGate.Reason, "this session's shim has none")}}
	for _, loss := range s.WriteGate.Lost() {
		rows = append(rows, []string{"", "- " + loss})
	}
	return rows
}

// PsCommand is `realmctl ps`.
func PsCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "ps", Short: "List the live sessions", Args: cobra.NoArgs,
		Example: "  realmctl ps",
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			sessions := target.Sessions(cmd.Context())
			return a.Report(sessions, func() {
				rows := [][]string{{"STATE", "SHIM", "CLIENTS", "WORKSPACE"}}
				for _, s := range sessions {
					rows = append(rows, []string{string(s.State), strconv.Itoa(s.ShimPid), strconv.Itoa(s.Clients), placeOf(s)})
				}
				base.Table(rows)
			})
		},
	}
}
