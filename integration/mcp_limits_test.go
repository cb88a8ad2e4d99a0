package integration

import (
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

func TestMCPUntilLooksInOmittedOutput(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	after := func(lines string, waitMs int) mcpResult {
		script := "until [ -e go$0 ]; do sleep .05; done; seq 50000; echo READY; seq $0; touch done$0; sleep 600"
		job := w.call("job_start", mcpArgs{"argv": []string{"sh", "-c", script, lines}}).StructuredContent["handle"]
		r.Write("go"+lines, "")
		rig.Eventually(t, "the job has printed", func() bool { return r.Exists("done" + lines) })
		return w.call("job_output", mcpArgs{"handle": job, "until": "READY", "waitMs": waitMs})
	}
	after("50000", 60_000).has(mcpArgs{"matched": true, "truncated": true})
	got := after("500000", 10).has(mcpArgs{"matched": nil}).says("last 1 MiB")
	got.require(!strings.Contains(got.text(), "has not appeared"), "no claim about the text")
}

func TestMCPSearchTakesAnAbsoluteGlob(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Write("a.txt", "")
	r.Write("sub/b.txt", "")
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	for _, c := range []struct{ path, glob, want string }{
		{".", "/*.txt", "a.txt"},
		{".", "/**/*.txt", "a.txt\nsub/b.txt"},
		{"sub", "/sub/*.txt", "sub/b.txt"},
		{"sub/b.txt", "/sub/*.txt", "sub/b.txt"},
	} {
		got := w.call("search", mcpArgs{"path": c.path, "glob": r.Workspace + c.glob})
		got.require(got.text() == c.want, "%q", c.want)
	}
	for _, glob := range []string{r.Home + "/*", r.Workspace + "/../*", r.Workspace + "2/*"} {
		w.call("search", mcpArgs{"glob": glob}).refused(spec.PathEscape)
	}
}

func TestMCPReadSaysWhereToGoOn(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Write("text", "one\ntwo\nthree\nfour\n")
	r.Write("binary", "\x00\n\x00\n\x00\n")
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	w.call("read", mcpArgs{"path": "text", "maxBytes": 4}).says("[cut short: go on with startLine 2]")
	w.call("read", mcpArgs{"path": "binary", "maxBytes": 4}).says("go on with startLine 3]")
	w.call("read", mcpArgs{"path": "text", "startLine": 2, "maxBytes": 6}).says("within line 3: go on with startLine 3]")
	w.call("read", mcpArgs{"path": "text", "startLine": 3, "maxBytes": 2}).
		says("line 3 alone", "raise maxBytes", "`sed -n 3p FILE | cut -b 3-16386`; startLine 4 skips it]")
}
