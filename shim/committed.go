package shim

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"realm/hostfs/guard"
	"realm/spec"
)

// maxNamed is how many committed credentials a check names.
const maxNamed = 50

// CheckCommitted writes the doctor's check for credentials that commands can
// read because git has them. It needs no session, and changes nothing.
func CheckCommitted(policyPath, workspace string, out io.Writer) error {
	file, err := spec.LoadPolicy(policyPath)
	if err != nil {
		return err
	}
	policy := file.For(workspace)
	mounts := []spec.Mount{{Source: workspace}}
	if policy.GitDir != "" {
		mounts = append(mounts, spec.Mount{Source: policy.GitDir})
	}
	check := spec.Check{Name: "credentials", Status: spec.CheckOK, Detail: "none in the workspace is committed"}
	if report, err := guard.Survey(&policy, mounts, nil, true); err != nil {
		check.Status, check.Detail = spec.CheckWarn, spec.Classify(err, spec.Internal).Reason
	} else if names := report.Committed; len(names) > 0 {
		check.Status, check.Detail = spec.CheckWarn, "commands can read these, since git has them: "+strings.Join(names[:min(len(names), maxNamed)], ", ")
		if len(names) > maxNamed {
			check.Detail += fmt.Sprintf(" and %d more", len(names)-maxNamed)
		}
		check.Fix = "if one is a real secret, revoke it, and untrack the file with `git rm --cached`"
	}
	return json.NewEncoder(out).Encode(check)
}
