package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// mcpWire speaks to a server directly, to send what no client would.
type mcpWire struct {
	mcpPipe
	lastID int
}

type mcpMessage struct {
	ID     any
	Result mcpResult
	Error  struct{ Code int }
}

func startMCPWire(r *rig.Rig, server *exec.Cmd) *mcpWire {
	r.T.Helper()
	w := &mcpWire{mcpPipe: startMCPPipe(r, server)}
	w.request("initialize", mcpArgs{"protocolVersion": "2025-06-18", "capabilities": mcpArgs{}, "clientInfo": mcpArgs{"name": "test", "version": "1"}})
	w.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return w
}

// request requires that the next line is its answer.
func (w *mcpWire) request(method string, params mcpArgs) mcpResult {
	w.t.Helper()
	w.lastID++
	w.send(mcpArgs{"jsonrpc": "2.0", "id": w.lastID, "method": method, "params": params})
	answer := mcpMessage{Result: mcpResult{t: w.t}}
	if w.receive(&answer); answer.ID != float64(w.lastID) || answer.Error.Code != 0 {
		w.t.Fatalf("request %d got %+v", w.lastID, answer)
	}
	return answer.Result
}

func (w *mcpWire) call(name string, args mcpArgs) mcpResult {
	w.t.Helper()
	return w.request("tools/call", mcpArgs{"name": name, "arguments": args})
}

func TestMCPSurvivesBadLines(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	touch := `"method":"tools/call","params":{"name":"exec","arguments":{"argv":["touch","ran"]}}`
	for _, c := range []struct {
		line string
		code int
	}{
		{`{"jsonrpc":"2.0","id":`, -32700},
		{"\xff\x00", -32700},
		{`7`, -32600},
		{`{"id":"a",` + touch + `}`, -32600},
		{`{"jsonrpc":"2.0","id":{},` + touch + `}`, -32600},
		{`{"jsonrpc":"2.0","id":1.5,` + touch + `}`, -32600},
		{`{"jsonrpc":"2.0","id":9007199254740993,` + touch + `}`, -32600},
		{`{"jsonrpc":"2.0","id":9007199254740991,"method":"no/such"}`, -32601},
		{`{"jsonrpc":"2.0","id":"a"}`, -32600},
		{`[{"jsonrpc":"2.0","id":"a",` + touch + `}]`, -32600},
		{`"` + strings.Repeat("x", 33<<20) + `"`, -32600},
		{`{"jsonrpc":"2.0","id":"a","method":"no/such"}`, -32601},
		{`{"jsonrpc":"2.0","id":"a","method":"tools/call","params":null}`, -32600},
		{`{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":7}}`, -32602},
	} {
		var answer mcpMessage
		w.send(c.line)
		if w.receive(&answer); answer.Error.Code != c.code {
			t.Errorf("%.80q got %+v, want %d", c.line, answer, c.code)
		}
	}
	// Responses and notifications, which get no answer and run nothing.
	w.send(`{"jsonrpc":"2.0","id":"a","result":null}`)
	w.send("")
	w.send(`{"jsonrpc":"2.0",` + touch + `}`)
	w.send(`{"jsonrpc":"2.0","id":null,` + touch + `}`)
	w.call("exec", mcpArgs{"script": "sleep .2; ls"}).has(mcpArgs{"stdout": ""})
	w.send(`{"jsonrpc":"2.0","id":"control",` + touch + `}`)
	if w.receive(&mcpMessage{}); !r.Exists("ran") {
		t.Error("the same call with an id did not run")
	}
}

func TestMCPSendsNothingMoreForACancelledCall(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	w.send(`{"jsonrpc":"2.0","id":"slow","method":"tools/call","params":{"name":"exec","arguments":{"argv":["sleep","600"]}}}`)
	rig.Eventually(t, "the command runs", func() bool { return mcpSleeps(r) == 1 })
	w.call("status", nil).has(mcpArgs{"state": "active"})
	w.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"slow"}}`)
	rig.Eventually(t, "the command is dead", func() bool { return mcpSleeps(r) == 0 })
	w.call("exec", mcpArgs{"argv": []string{"sleep", ".2"}}).has(nil)
	w.in.Close()
	if rest, _ := io.ReadAll(w.out); len(rest) > 0 {
		t.Errorf("sent %q", rest)
	}
	rig.Must(t, w.cmd.Wait())
}

func TestMCPAnswersWhileTheSessionStarts(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	// The real shim, held back until the test lets it go.
	bin := r.Mkdir(r.Home + "/bin")
	r.Write(bin+"/realm-shim", "#!/bin/sh\nuntil [ -e \"$HOME/go\" ]; do sleep .05; done\nexec "+rig.Bin+"/realm-shim \"$@\"\n")
	r.Host(`cp "$1"/realmctl "$1"/realm-mcp "$2" && chmod +x "$2"/realm-shim`, rig.Bin, bin).OK()
	w := startMCPWire(r, r.Command(bin+"/realmctl", "mcp"))
	w.send(`{"jsonrpc":"2.0","id":"early","method":"tools/call","params":{"name":"exec","arguments":{"argv":["true"]}}}`)
	w.request("tools/list", mcpArgs{})
	w.call("status", nil).has(mcpArgs{"state": "connecting"})
	r.Write(r.Home+"/go", "")
	early := mcpMessage{Result: mcpResult{t: t}}
	w.receive(&early)
	early.Result.has(mcpArgs{"exitCode": 0})

	rig.Must(t, os.Remove(bin+"/realm-mcp"))
	if got := r.Run(r.Command(bin+"/realmctl", "mcp", "--json")).Refused(spec.NotFound); got.Stdout != "" {
		t.Errorf("stdout has %q", got.Stdout)
	}
}

func TestMCPTakesStreamsThatDoNotBlock(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	const host = "import os; os.set_blocking(0, False); os.set_blocking(1, False); os.execlp('realmctl', 'realmctl', 'mcp')"
	content := strings.Repeat("more than a pipe holds\n", 10_000)
	r.Write("big", content)
	startMCPWire(r, r.Command("python3", "-c", host)).call("read", mcpArgs{"path": "big", "maxBytes": len(content)}).has(mcpArgs{"content": content})
}

func TestMCPKillingTheServerLeavesNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := startMCPWire(r, r.Command("realmctl", "mcp"))
		w.call("job_start", mcpArgs{"argv": []string{"sleep", "600"}}).has(mcpArgs{"running": true})
		rig.Must(t, w.cmd.Process.Signal(syscall.SIGKILL))
		r.AwaitNothingLeft()
	})
}

func TestMCPKeepsTheEndsOfLongOutput(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	const flood = "echo first; head -c 100M /dev/zero | tr '\\0' x; echo needle; head -c 100M /dev/zero | tr '\\0' x; echo last"
	for _, got := range []mcpResult{
		w.call("exec", mcpArgs{"script": flood}),
		w.call("job_start", mcpArgs{"script": flood, "waitMs": 120_000}),
	} {
		got.has(mcpArgs{"truncated": true, "exitCode": 0}).says("first\n", "bytes omitted", "last\n").
			require(len(got.text()) < tool.MaxOutputBytes+200, "text within the cap")
	}
	w.call("job_start", mcpArgs{"script": flood, "until": "needle", "waitMs": 120_000}).has(mcpArgs{"matched": true})
	for _, pid := range []int{w.cmd.Process.Pid, r.Status().ShimPid} {
		if size := rig.MemoryKiB(t, pid, "Anonymous"); size > 64<<10 {
			t.Errorf("process %d holds %d KiB", pid, size)
		}
	}
}

func TestMCPRunsADevServerAndTestsIt(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Write("index.html", "hello from inside")
		w := startMCPWire(r, r.Command("realmctl", "mcp"))
		serve := mcpArgs{"script": "python3 -u -m http.server --bind 127.0.0.1 8000", "until": "Serving HTTP", "waitMs": 120_000}
		fetch := mcpArgs{"argv": []string{"curl", "-sS", "http://127.0.0.1:8000/index.html"}}
		job := w.call("job_start", serve).has(mcpArgs{"matched": true}).StructuredContent["handle"]
		w.call("exec", fetch).has(mcpArgs{"stdout": "hello from inside"})
		w.call("job_output", mcpArgs{"handle": job, "until": "GET /index.html"}).has(mcpArgs{"matched": true})
		w.call("job_output", mcpArgs{"handle": job, "until": "never", "waitMs": 10}).has(mcpArgs{"matched": false, "running": true}).says("has not appeared")
		w.call("job_stop", mcpArgs{"handle": job}).has(mcpArgs{"running": false})
		w.call("exec", fetch).has(mcpArgs{"exitCode": 7})
		w.call("job_stop", mcpArgs{"handle": job}).has(mcpArgs{"running": false, "output": ""})
	})
}

func TestMCPJobs(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	w := startMCPWire(r, r.Command("realmctl", "mcp"))
	start := func(script string) any {
		return w.call("job_start", mcpArgs{"script": script, "until": "up"}).has(mcpArgs{"matched": true}).StructuredContent["handle"]
	}
	for _, deaf := range []string{"trap '' TERM; echo up; sleep 600", "(trap '' TERM; echo up; exec sleep 600) & wait"} {
		job := start(deaf)
		rig.Eventually(t, "the job runs", func() bool { return mcpSleeps(r) == 1 })
		w.call("job_stop", mcpArgs{"handle": job}).has(mcpArgs{"running": false})
		rig.Eventually(t, "what ignored SIGTERM is dead", func() bool { return mcpSleeps(r) == 0 })
	}

	job := start(`printf 'up\303'; until [ -e go ]; do sleep .05; done; printf '\251'; exit 5`)
	r.Write("go", "")
	w.call("job_output", mcpArgs{"handle": job, "waitMs": 60_000}).has(mcpArgs{"output": "é", "exitCode": 5})
	w.call("job_start", mcpArgs{"argv": []string{"no-such-program"}, "until": "up"}).has(mcpArgs{"exitCode": 127, "matched": false})
	w.call("job_start", mcpArgs{"argv": []string{"true"}, "cwd": "none"}).refused(spec.NotFound)

	for range tool.MaxJobs {
		job = start("echo up; exec sleep 600")
	}
	w.call("job_start", mcpArgs{"argv": []string{"true"}}).refused(spec.LimitExceeded).says(fmt.Sprint(job))
}
