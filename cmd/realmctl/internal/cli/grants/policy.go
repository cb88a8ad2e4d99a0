package grants

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/text"
	"realm/shim/client"
	"realm/spec"
)

// PolicyCommand is `realmctl policy`.
func PolicyCommand(a *base.App) *cobra.Command {
	check := &cobra.Command{
		Use: "check", Short: "Check the policy, and show what it grants this workspace", Args: cobra.NoArgs,
		Example: "  realmctl policy check\n  realmctl policy check --policy draft.json --json",
		RunE: func(*cobra.Command, []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			verdict, err := CheckPolicy(target)
			if err != nil {
				return err
			}
			return a.Report(verdict, verdict.describe)
		},
	}
	schema := &cobra.Command{
		Use: "schema", Short: "Print the policy's JSON Schema", Args: cobra.NoArgs,
		Example: "  realmctl policy schema > ~/.config/realm/policy.schema.json",
		Run:     func(*cobra.Command, []string) { fmt.Print(spec.PolicySchema) },
	}
	return base.Parent("policy", "Check the policy, or print its schema", check, schema)
}

// PolicyVerdict is what `policy check` reports.
type PolicyVerdict struct {
	PolicyPath    string `json:"policyPath"`
	Missing       bool   `json:"missing"`
	WorkspaceRoot string `json:"workspaceRoot"`
	Granted       bool   `json:"granted"`
	// Refusal says why the workspace is not granted.
	Refusal *spec.Error `json:"refusal,omitempty"`
	Policy  spec.Policy `json:"policy"`
	// Warnings are about rules that are valid, but unlikely to do what was meant.
	Warnings []spec.Notice `json:"warnings,omitempty"`
}

// CheckPolicy fails for a bad policy, but not for a folder that a good one leaves out.
func CheckPolicy(target client.Target) (*PolicyVerdict, error) {
	file, err := spec.LoadPolicy(target.Policy)
	if err != nil {
		return nil, err
	}
	v := &PolicyVerdict{PolicyPath: file.Path, Missing: file.Missing, WorkspaceRoot: target.Workspace, Policy: file.For(target.Workspace)}
	v.Warnings = append(v.Policy.StrayRules(target.Workspace, os.Getenv("HOME")), v.Policy.StrayEgress()...)
	if left := file.Base.Granted().Minus(v.Policy.Granted()).Mounts; len(left) > 0 {
		v.Warnings = append(v.Warnings, spec.Notice{
			Kind: "mounts", Message: fmt.Sprintf("this workspace's own mounts replace the top-level ones, and leave out %s (%d in all)", left[0].Source, len(left)),
			Hint: "if that is not meant, add them to its list; `realmctl allow --save --mount PATH` keeps what a workspace inherits",
		})
	}
	reserved := spec.Reserve(target.Policy, target.StateDir)
	if _, err = reserved.Admit(file, target.Workspace); err == nil {
		v.Granted = true
		return v, nil
	}
	if v.Policy.Grants(target.Workspace) && reserved.CheckWorkspace(target.Workspace) == nil {
		return nil, err
	}
	v.Refusal = spec.Classify(err, spec.PolicyDenied)
	return v, nil
}

func (v *PolicyVerdict) describe() {
	if v.Missing {
		base.Say("%s does not exist, so nothing is granted; `realmctl init` makes it", v.PolicyPath)
		return
	}
	base.Say("%s is valid", v.PolicyPath)
	p := v.Policy
	rows := [][]string{{"workspace", v.WorkspaceRoot + " is granted"}}
	if !v.Granted {
		rows[0][1] = v.Refusal.Reason
	}
	rows = append(rows,
		[]string{"roots", strings.Join(p.WorkspaceRoots, ", ")},
		[]string{"mode", string(p.Mode)},
		[]string{"shellEnabled", fmt.Sprint(p.ShellEnabled)},
		[]string{"limits", fmt.Sprintf("%d pids, %s, %v CPUs", p.Limits.Pids, text.Bytes(p.Limits.MemoryBytes), p.Limits.CPUs)},
	)
	if p.Image != "" {
		rows = append(rows, []string{"image", p.Image})
	}
	for _, m := range p.Mounts {
		rows = append(rows, []string{"mount", m.Source + map[bool]string{true: " (writable)", false: " (read-only)"}[m.Writable]})
	}
	for _, e := range p.EgressAllow {
		rows = append(rows, []string{"egress", strings.TrimSpace(fmt.Sprintf("%s port %d %s", e.Host, e.Port, entryOptions(e)))})
	}
	for _, s := range p.Secrets {
		rows = append(rows, []string{"secret", s.Env + " for " + strings.Join(s.Hosts, ", ")})
	}
	for _, port := range p.HostPorts {
		rows = append(rows, []string{"host port", fmt.Sprint(port)})
	}
	for _, g := range p.Git {
		rows = append(rows, []string{"git", strings.TrimSpace(g.String() + " " + gitOptions(g))})
	}
	if p.Sign {
		rows = append(rows, []string{"sign", "commits, with your key"})
	}
	base.Table(rows)
	for _, w := range v.Warnings {
		base.Warn("warning: "+w.Message, w.Hint)
	}
}
