package cli

import (
	"context"
	"encoding/json"
	"os/exec"

	"realm/shim/client"
	"realm/spec"
)

// checkCommitted scans only a folder that the policy grants: any other may be
// the whole home.
func checkCommitted(ctx context.Context, target client.Target) []spec.Check {
	binary, err := target.ShimBinary()
	if v, policyErr := checkPolicy(target); err != nil || policyErr != nil || !v.Granted {
		return nil
	}
	var check spec.Check
	out, err := exec.CommandContext(ctx, binary, "committed", target.Policy, target.Workspace).Output()
	if err == nil {
		err = json.Unmarshal(out, &check)
	}
	if err != nil {
		check = spec.Check{Name: "credentials", Status: spec.CheckWarn, Detail: "cannot look for committed ones: " + err.Error(), Fix: "install both programs from one build"}
	}
	return []spec.Check{check}
}
