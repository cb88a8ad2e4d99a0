package setup

import (
	"context"
	"encoding/json"
	"os/exec"

	"realm/cmd/realmctl/internal/cli/grants"
	"realm/shim/client"
	"realm/spec"
)

// checkWorkspace scans only a folder that the policy grants: any other may be
// the whole home.
func checkWorkspace(ctx context.Context, target client.Target) []spec.Check {
	binary, err := target.ShimBinary()
	v, policyErr := grants.CheckPolicy(target)
	if err != nil || policyErr != nil || !v.Granted {
		return nil
	}
	ask := func(verb, name string) (check spec.Check) {
		out, err := exec.CommandContext(ctx, binary, verb, target.Policy, target.Workspace).Output()
		if err == nil {
			err = json.Unmarshal(out, &check)
		}
		if err != nil {
			check = spec.Check{Name: name, Status: spec.CheckWarn, Detail: "cannot scan the workspace: " + err.Error(), Fix: "install both programs from one build"}
		}
		return check
	}
	return append([]spec.Check{ask("committed", "credentials"), ask("watches", "watches")}, checkProject(target, &v.Policy)...)
}
