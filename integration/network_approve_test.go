package integration

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/spec"
)

// approveTerminal is `realmctl approve` on a terminal of its own.
type approveTerminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	keys   io.WriteCloser
	screen *bufio.Reader
}

func startApprove(t *testing.T, r *rig.Rig) approveTerminal {
	a := approveTerminal{t: t, cmd: r.Command("script", "-qec", "realmctl approve", os.DevNull)}
	var err error
	a.keys, err = a.cmd.StdinPipe()
	rig.Must(t, err)
	a.screen = r.Start(a.cmd)
	a.await("waiting for refused connections")
	return a
}

// await returns what was shown up to text.
func (a approveTerminal) await(text string) (shown string) {
	a.t.Helper()
	for !strings.HasSuffix(shown, text) {
		b, err := a.screen.ReadByte()
		if shown += string(b); err != nil {
			a.t.Fatalf("want %q, but the terminal ended after %q", text, shown)
		}
	}
	return shown
}

func TestApproveAsksWhileTheConnectionWaits(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		w := newInternet(r, http.HandlerFunc(saysHello))
		w.up(nil)
		const get = `curl -fsS "http://$1.example.com" -d "$(printf '\033[2J')"; exit $?`
		r.Inside(noProxy+get, "once").Exits(6)
		terminal := startApprove(t, r)
		answer := func(script, name, keys string) rig.Result {
			t.Helper()
			result, looked := make(chan rig.Result), w.lookedUp(name)
			go func() { result <- r.Inside(script, name) }()
			shown := terminal.await("ne[v]er: ")
			if !strings.Contains(shown, name+".example.com:80 is not allowed") || !strings.Contains(shown, "asked by: curl -fsS http://"+name) ||
				!strings.Contains(shown, "under: sh -c") || strings.Contains(shown, "\x1b") || w.lookedUp(name) != looked {
				t.Errorf("looked up %q, and asked %q", w.looked, shown)
			}
			fmt.Fprint(terminal.keys, keys)
			return <-result
		}
		answer(noProxy+get, "once", "what\no\n").Prints("hello")
		answer(get, "once", "once\n").Prints("hello")
		answer(noProxy+get, "once", "\n").Fails().Says("notice: EGRESS_DENIED")
		answer(noProxy+get, "session", "s\n").Prints("hello")
		answer(get, "always", "a\n").Prints("hello")
		answer(get, "never", "never\n").Fails().Says("403")
		r.Inside(get, "never").Fails().Says("403")
		r.Inside(get, "session").Prints("hello")
		if policy := r.Read(r.Policy); strings.Count(policy, "example.com") != 1 || !strings.Contains(policy, "always.example.com") {
			t.Errorf("the policy is %s", policy)
		}
		r.Ctl("audit", "--json").OK().Says(`"answer":"once"`, `"answer":"never"`)

		// Ctrl-C refuses what waits, and refusals are immediate again.
		answer(get, "left", "\x03").Fails().Says("403")
		r.Inside(noProxy+get, "left").Exits(6)
		terminal = startApprove(t, r)
		r.Ctl("down").OK()
		if rest, _ := io.ReadAll(terminal.screen); strings.Contains(string(rest), "hint") {
			t.Errorf("the session's end showed as %q", rest)
		}
	})
}

func TestApproveIsNotForAgents(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	c, err := r.Target().Open(t.Context(), client.Attached)
	rig.Must(t, err)
	defer c.Close()
	params := map[string]any{"id": 1, "answer": "once"}
	for user, want := range map[bool]spec.Code{false: spec.SchemaInvalid, true: spec.NotFound} {
		if err := c.Call(t.Context(), client.Request{Tool: "approve_answer", Params: params, User: user}, nil); spec.CodeOf(err) != want {
			t.Errorf("as the user %v: %v", user, err)
		}
	}
	if err := c.Call(t.Context(), client.Request{Tool: "approve"}, nil); !strings.Contains(fmt.Sprint(err), "no tool") {
		t.Errorf("an agent's approve: %v", err)
	}
}
