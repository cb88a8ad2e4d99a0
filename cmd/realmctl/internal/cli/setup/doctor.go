package setup

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/cli/grants"
	"realm/cmd/realmctl/internal/host"
	"realm/shim/client"
	"realm/spec"
)

// DoctorCommand is `realmctl doctor`.
func DoctorCommand(a *base.App) *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Try each thing that Realm needs of this host", Args: cobra.NoArgs,
		Long:    "Tries each need for real, starting a sandbox on a scratch folder, and prints the fix for what fails. Exits 1 if anything does.",
		Example: "  realmctl doctor",
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := a.Options.Resolve()
			if err != nil {
				return err
			}
			checks := checkHost(cmd.Context(), target)
			noteGatePolicy(checks, target)
			checks = append(checks, checkPolicyFile(target), finding("state folder", target.PrepareStateDir(), target.StateDir))
			if paths, err := hostPaths(a); err == nil {
				checks = append(checks, host.CheckPodman(cmd.Context(), paths)...)
			}
			checks = append(checks, checkWorkspace(cmd.Context(), target)...)
			ok := !slices.ContainsFunc(checks, func(c spec.Check) bool { return c.Status == spec.CheckFail })
			err = a.Report(map[string]any{"ok": ok, "checks": checks}, func() { describeChecks(checks) })
			if err == nil && !ok {
				return base.ExitStatus(base.ExitRefused)
			}
			return err
		},
	}
}

func finding(name string, err error, fine string) spec.Check {
	if err == nil {
		return spec.Check{Name: name, Status: spec.CheckOK, Detail: fine}
	}
	e := spec.Classify(err, spec.Internal)
	return spec.Check{Name: name, Status: spec.CheckFail, Detail: e.Reason, Fix: e.Hint}
}

// checkHost has realm-shim run the checks of the host. AppArmor allows user namespaces
// by binary, so realmctl would get other results.
func checkHost(ctx context.Context, target client.Target) []spec.Check {
	binary, err := target.ShimBinary()
	if err != nil {
		return []spec.Check{finding("realm-shim", err, "")}
	}
	var checks []spec.Check
	doctor := exec.CommandContext(ctx, binary, "doctor")
	doctor.Stderr = os.Stderr
	out, err := doctor.Output()
	if err == nil {
		err = json.Unmarshal(out, &checks)
	}
	if err != nil {
		err = spec.Errorf(spec.SandboxStartFailed, "%s does not run: %w", binary, err).WithHint("build and install it again")
	}
	shim := finding("realm-shim", err, binary)
	if version, _ := exec.CommandContext(ctx, binary, "--version").Output(); err == nil && !slices.Contains(strings.Fields(string(version)), spec.Version()) {
		shim.Status, shim.Detail, shim.Fix = spec.CheckWarn, fmt.Sprintf("%s is not of version %s", binary, spec.Version()), "install both programs from one build"
	}
	return append([]spec.Check{shim}, checks...)
}

// noteGatePolicy corrects the finding about the write gate, which is of a
// scratch folder, by what the policy says of this workspace.
func noteGatePolicy(checks []spec.Check, target client.Target) {
	v, err := grants.CheckPolicy(target)
	i := slices.IndexFunc(checks, func(c spec.Check) bool { return c.Name == "write gate" })
	switch {
	case err != nil || i < 0:
	case v.Policy.WriteGate == spec.GateOff:
		lost := strings.Join(spec.WriteGateStatus{}.Lost(), "; ")
		checks[i].Status, checks[i].Detail, checks[i].Fix = spec.CheckWarn, `is off: the policy has "writeGate": "off". Without it, `+lost, "remove that line"
	case v.Policy.WriteGate == spec.GateRequired && checks[i].Status == spec.CheckWarn:
		checks[i].Status = spec.CheckFail
	}
}

func checkPolicyFile(target client.Target) spec.Check {
	v, err := grants.CheckPolicy(target)
	switch {
	case err != nil:
		return finding("policy", err, "")
	case v.Missing:
		return spec.Check{Name: "policy", Status: spec.CheckWarn, Detail: v.PolicyPath + " does not exist, so only `run` works", Fix: "run `realmctl init` in a project"}
	case !v.Granted:
		return spec.Check{Name: "policy", Status: spec.CheckWarn, Detail: v.Refusal.Reason, Fix: v.Refusal.Hint}
	}
	return finding("policy", nil, v.PolicyPath+" grants "+v.WorkspaceRoot)
}

func describeChecks(checks []spec.Check) {
	var rows [][]string
	for _, c := range checks {
		rows = append(rows, []string{c.Status, c.Name, c.Detail})
		if c.Fix != "" {
			rows = append(rows, []string{"", "", "fix: " + c.Fix})
		}
	}
	base.Table(rows)
}
