package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// ompUser plays a user of Omp's RPC mode.
type ompUser struct {
	t      *testing.T
	stdin  io.Writer
	stdout *bufio.Reader
}

func (u ompUser) send(kind, message string) {
	rig.Must(u.t, json.NewEncoder(u.stdin).Encode(map[string]string{"type": kind, "message": message}))
}

// await returns the next event that holds every part.
func (u ompUser) await(parts ...string) string {
	u.t.Helper()
	for passed := ""; ; {
		line, err := u.stdout.ReadString('\n')
		if err != nil {
			u.t.Fatalf("no event had %q (%v):\n%s", parts, err, passed)
		}
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			return line
		}
		passed += fmt.Sprintf("%.300s\n", line)
	}
}

func (u ompUser) turn(steps ...ompStep) {
	u.t.Helper()
	u.send("prompt", ompPrompt(steps))
	var event struct {
		Message struct{ Content []struct{ Text string } }
	}
	rig.Must(u.t, json.Unmarshal([]byte(u.await(`"type":"message_end"`, "REPORT ")), &event))
	checkReport(u.t, event.Message.Content[0].Text, steps)
	u.await(`"type":"agent_end"`)
}

func (u ompUser) retry() {
	u.t.Helper()
	u.send("prompt", "/realm-retry")
	u.await("setStatus", "realm active")
	u.await(`"notify"`, "realm active")
}

func TestOmpShowsAndRecoversFromFailures(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	installOmp(r)
	r.SetPolicy(map[string]any{"workspaceRoots": []string{}})
	r.Write("sub/file", "content")
	r.Host("git init -q").OK()
	r.Dir = r.Path("sub")
	omp := ompCommand(r, "--mode", "rpc")
	stdin, err := omp.StdinPipe()
	rig.Must(t, err)
	u := ompUser{t, stdin, r.Start(omp)}

	u.await("setStatus", "realm disconnected: POLICY_DENIED")
	u.turn(ompStep{"read", `{"path":"file"}`, "/realm-retry"})
	r.SetPolicy(nil)
	u.retry()
	u.turn(ompStep{"bash", `{"command":"cat file"}`, "content"}, ompStep{"glob", `{"pattern":"file"}`, "file"})

	// The sandbox dies and the session stays, so the dispatcher decides.
	supervisor, err := os.FindProcess(rig.Descendants(r.Status().ShimPid)[0])
	rig.Must(t, err)
	rig.Must(t, supervisor.Kill())
	u.await("setStatus", "realm disconnected")
	u.turn(ompStep{"read", `{"path":"file"}`, "content"}, ompStep{"write", `{"path":"file","content":""}`, "REALM_NOT_ACTIVE"},
		ompStep{"bash", `{"command":"true"}`, "have the user run /realm-retry"})
	u.retry()

	r.Ctl("down").OK()
	u.await("setStatus", "realm disconnected: REALM_UNBOUND")
	u.turn(ompStep{"read", `{"path":"file"}`, "/realm-retry"})
	u.retry()

	u.send("prompt", ompPrompt([]ompStep{{"bash", `{"command":"touch started; exec sleep 300"}`, ""}}))
	rig.Eventually(t, "the command runs", func() bool { return r.Exists("sub/started") })
	running := len(r.Processes())
	u.send("abort", "")
	rig.Eventually(t, "the command is killed", func() bool { return len(r.Processes()) < running })
	stdin.Close()
	r.AwaitNothingLeft()
}

// Omp is an ACP agent too, and here its own tools use the relay's.
func TestOmpInsideTheSandbox(t *testing.T) {
	r := rig.New(t, rig.Ordinary())
	r.SetPolicy(map[string]any{"mounts": []any{map[string]any{"source": ompPeers(r)}}})
	r.Write("a.txt", "hello\n")
	r.Write(r.Home+"/outside.txt", "private")
	relay := besideOmp(r, "realmctl", "acp", "--", "node", ompPeers(r)+"/host.js", "--mode", "acp")
	stdin, err := relay.StdinPipe()
	rig.Must(t, err)
	u := ompUser{t, stdin, r.Start(relay)}
	var message struct {
		ID     int
		Result struct{ SessionID string }
		Params struct {
			Update struct{ Content struct{ Text string } }
		}
	}
	exchange := func(members string, awaited ...string) {
		fmt.Fprintf(stdin, `{"jsonrpc":"2.0",%s}`+"\n", members)
		rig.Must(t, json.Unmarshal([]byte(u.await(awaited...)), &message))
	}
	steps := []ompStep{
		{"read", `{"path":"a.txt"}`, "hello"},
		{"write", `{"path":"b.txt","content":"x"}`, "wrote"},
		{"bash", `{"command":"cat ../outside.txt"}`, "No such file"},
	}
	exchange(`"id":1,"method":"initialize","params":{"protocolVersion":1}`, `"id":1,"result"`)
	exchange(fmt.Sprintf(`"id":2,"method":"session/new","params":{"cwd":%q,"mcpServers":[]}`, r.Workspace), `"id":2,"result"`)
	exchange(fmt.Sprintf(`"id":3,"method":"session/prompt","params":{"sessionId":%q,"prompt":[{"type":"text","text":%q}]}`,
		message.Result.SessionID, ompPrompt(steps)), "session/request_permission")
	exchange(fmt.Sprintf(`"id":%d,"result":{"outcome":{"outcome":"selected","optionId":"allow_once"}}`, message.ID), "REPORT ")
	checkReport(t, message.Params.Update.Content.Text, steps)
	stdin.Close()
	r.AwaitNothingLeft()
	r.Ctl("audit").OK().Says("a.txt", "b.txt", "bash")
}
