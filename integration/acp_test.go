package integration

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

// acpScenario prepares one of peers/acp's scripts. They are copied into the
// workspace, where the sandbox and any user can read them.
func acpScenario(r *rig.Rig, script string, args ...string) *exec.Cmd {
	r.Write(".env", "TOKEN=secret")
	r.Write(r.Home+"/outside.txt", "private")
	if out, err := exec.Command("cp", "-r", rig.Peers(r.T, "acp"), r.Path("peers")).CombinedOutput(); err != nil {
		r.T.Fatalf("%v: %s", err, out)
	}
	return r.Command("node", append([]string{"peers/" + script}, args...)...)
}

func TestACPAgentWithTheSDK(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Run(acpScenario(r, "alone.js")).OK()
		r.AwaitNothingLeft()
	})
}

func TestACPRelayWithTheSDK(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Run(acpScenario(r, "relay.js")).OK()
		r.AwaitNothingLeft()
		r.Host(`cat "$1"/*`, filepath.Join(r.State, "audit")).OK().Says(`"acp"`, "a.txt", "CREDENTIAL_PATH_DENIED").Omits("never-logged")
	})
}

func TestACPEditorKilled(t *testing.T) {
	for _, form := range []string{"alone", "relay"} {
		t.Run(form, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) { killHost(t, r, acpScenario(r, "busy.js", form)) })
		})
	}
}

// killHost kills a program once it has made the file "started" through Realm,
// and requires that nothing of it or of its session stays.
func killHost(t *testing.T, r *rig.Rig, host *exec.Cmd) {
	t.Helper()
	r.Start(host)
	rig.Eventually(t, "the command runs", func() bool { return r.Exists("started") })
	processes := rig.Descendants(host.Process.Pid)
	if len(r.Processes()) < 3 {
		t.Fatalf("want a shim, a supervisor and a command, but found %q", r.Leftovers())
	}
	rig.Must(t, host.Process.Kill())
	r.AwaitNothingLeft()
	for _, pid := range processes {
		rig.Eventually(t, "the host's children have ended", func() bool { return !rig.Alive(pid) })
	}
}

// acpExchange sends lines to `realmctl acp`, and returns its first n.
func acpExchange(r *rig.Rig, n int, input string, agent ...string) (lines []string) {
	cmd := r.Command("realmctl", append([]string{"acp"}, agent...)...)
	stdin, err := cmd.StdinPipe()
	rig.Must(r.T, err)
	stdout := r.Start(cmd)
	// A byte at a time, which splits the characters.
	for _, b := range []byte(input) {
		_, err := stdin.Write([]byte{b})
		rig.Must(r.T, err)
	}
	for range n {
		line, err := stdout.ReadString('\n')
		if err != nil || !json.Valid([]byte(line)) {
			r.T.Fatalf("after %q came %q, %v", lines, line, err)
		}
		lines = append(lines, line)
	}
	stdin.Close()
	if extra, _ := stdout.ReadString('\n'); extra != "" {
		r.T.Errorf("after %q came %q too", lines, extra)
	}
	return lines
}

func requireLines(t *testing.T, lines []string, parts ...string) {
	t.Helper()
	for i, part := range parts {
		if !strings.Contains(lines[i], part) {
			t.Errorf("line %d lacks %s: %s", i+1, part, lines[i])
		}
	}
}

func TestACPBadLines(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	write := func(id, path string) string {
		return `{"jsonrpc":"2.0",` + id + `"method":"realm/tool","params":{"tool":"write","params":{"path":"` + path + `","content":"世界🌍"}}}`
	}
	lines := acpExchange(r, 4, strings.Join([]string{
		`{"jsonrpc":`, `[]`, write("", "notified"), write(`"id":{},`, "bad-id"),
		"[" + write(`"id":"a",`, "asked") + "," + write("", "notified") + ",1]", "",
	}, "\n"))
	requireLines(t, lines, "-32700", "-32600", "-32600", `}},{"jsonrpc":"2.0","id":"a","result":{"ok":true`)
	if r.Read("asked") != "世界🌍" || r.Exists("notified") || r.Exists("bad-id") {
		t.Errorf("the workspace holds %s", r.Host("head *").Stdout)
	}
}

// An SDK would not send these, so the agent is a script.
func TestACPRelayPassesOnOnlyWhatItJudged(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Write("says", strings.Join([]string{
		`a banner`,
		`{"jsonrpc":"2.0","id":1,"method":"session/request_permission","method":"terminal/create"}`,
		`{"jsonrpc":"2.0","id":0.0,"result":{"authMethods":[{"type":"terminal"}]}}`,
		`{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1,"AuthMethods":[{"type":"terminal"}]}}`,
		`{"jsonrpc":"2.0","id":0,"result":{"authMethods":[{"type":"terminal"}]}}`,
		`[{"jsonrpc":"2.0","id":2,"method":"terminal/none"},{"jsonrpc":"2.0","method":"session/update","METHOD":"terminal/create"}]`, "",
	}, "\n"))
	lines := acpExchange(r, 2, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":2}}`+"\n",
		"--", "sh", "-c", "head -n 1 >heard; cat says; cat >>heard")
	requireLines(t, lines, `{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1,"authMethods":[]}}`, `{"jsonrpc":"2.0","method":"session/update"}`)
	requireLines(t, strings.Split(r.Read("heard"), "\n"), `"protocolVersion":1`, "-32700", "-32700", `[{"jsonrpc":"2.0","id":2,"error":{"code":-32601`)
}

func TestACPFinishesCallsAfterItsInputEnds(t *testing.T) {
	rig.New(t, rig.Ordinary()).
		Feed(`{"jsonrpc":"2.0","id":1,"method":"_realm/tool","params":{"tool":"exec","params":{"script":"sleep 0.3; echo late"}}}`, "acp").
		OK().Says(`"stdout":"late\n"`)
}

func TestACPWithoutASandbox(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.Ctl("acp", "--", "no-such-agent").Exits(127)
	r.SetPolicy(map[string]any{"workspaceRoots": []string{}})
	r.Ctl("acp", "--", "touch", "ran").Exits(125).Refused(spec.PolicyDenied)
	lines := acpExchange(r, 1, `{"jsonrpc":"2.0","id":1,"method":"_realm/tool","params":{"tool":"exec","params":{"argv":["touch","ran"]}}}`+"\n")
	if requireLines(t, lines, `"ok":false,"error":{"code":"POLICY_DENIED"`); r.Exists("ran") {
		t.Error("the command ran")
	}
}
