package integration

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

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

func TestMCPResultsFitAHostsLimit(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Ordinary())
	whole := r.Host(`seq -f 'line "%g" €' 9000 | tee long`).OK().Stdout
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	call := func(name string, args mcpArgs) mcpResult {
		got := w.call(name, args)
		value, _ := json.Marshal(got.StructuredContent)
		got.require(max(utf8.RuneCount(value), utf8.RuneCountInString(got.text())) <= 36_000, "at most 36,000 characters")
		got.require(!strings.Contains(got.text(), "\ufffd"), "whole characters")
		return got
	}
	call("exec", mcpArgs{"script": "cat long; cat long >&2"}).has(mcpArgs{"truncated": true}).says("9000\" €\n[stderr]")
	for _, padding := range []string{"", "a", "aa"} {
		r.Write("euros", padding+strings.Repeat("€", 40_000)+padding)
		call("exec", mcpArgs{"argv": []string{"cat", "euros"}}).has(mcpArgs{"truncated": true})
	}
	var read string
	for next := any(1); next != nil; {
		part := call("read", mcpArgs{"path": "long", "startLine": next}).StructuredContent
		content := part["content"].(string)
		read, next = read+content[:strings.LastIndexByte(content, '\n')+1], part["nextLine"]
	}
	if read != whole {
		t.Errorf("following nextLine gave %d of %d bytes", len(read), len(whole))
	}
	w.call("read", mcpArgs{"path": "long", "maxBytes": len(whole)}).has(mcpArgs{"truncated": false})
}
