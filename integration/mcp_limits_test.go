package integration

import (
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

func TestMCPUntilLooksInOmittedOutput(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	after := func(lines string) mcpResult {
		script := "until [ -e go$0 ]; do sleep .05; done; seq 50000; echo READY; seq $0; touch done$0; sleep 600"
		job := w.call("job_start", mcpArgs{"argv": []string{"sh", "-c", script, lines}}).StructuredContent["handle"]
		r.Write("go"+lines, "")
		rig.Eventually(t, "the job has printed", func() bool { return r.Exists("done" + lines) })
		return w.call("job_output", mcpArgs{"handle": job, "until": "READY", "waitMs": 10})
	}
	after("50000").has(mcpArgs{"matched": true, "truncated": true})
	got := after("500000").has(mcpArgs{"matched": nil}).says("last 1 MiB")
	got.require(!strings.Contains(got.text(), "has not appeared"), "no claim about the text")
}
