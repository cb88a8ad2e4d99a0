package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"realm/integration/internal/rig"
	"realm/integration/internal/scripted"
	"realm/shim/tool"
)

// Every real key and token in these tests begins with realSecret.
const (
	realSecret   = "real-secret-"
	usersKey     = realSecret + "key-0123456789abcdefghij"
	realRefresh  = realSecret + "refresh-0123456789abcdef"
	expiredToken = realSecret + "expired-0123456789abcdef"
)

// threeSteps also shows the model all that the agent's processes were given.
var threeSteps = []string{
	"echo one > first.txt",
	"echo two > second.txt",
	`echo three > third.txt; cat /proc/[0-9]*/environ 2>/dev/null | tr '\0' '\n' | sort -u | grep -i -e key -e token -e secret; true`,
}

// realAgent is how a user has set one up.
type realAgent struct {
	name, peers, program string
	// endpoint gets the key, which the user has in variable.
	endpoint, variable string
	headless           []string
	// ready is on its screen once it takes a prompt.
	ready string
	// instructions is a file of the user's that the model is to be told of.
	instructions string
	// loginFiles hold a subscription's expired login, and the first has its tokens.
	loginFiles [][2]string
}

var claudeCode = realAgent{
	name: "claude", peers: "mcp", program: "@anthropic-ai/claude-code/bin/claude.exe",
	endpoint: "api.anthropic.com", variable: "ANTHROPIC_API_KEY", headless: []string{"-p", "do the three steps"}, instructions: ".claude/CLAUDE.md", ready: "bypass",
	loginFiles: [][2]string{{".claude/.credentials.json", fmt.Sprintf(
		`{"claudeAiOauth":{"accessToken":%q,"refreshToken":%q,"expiresAt":1000,"scopes":["user:inference"],"subscriptionType":"max"}}`, expiredToken, realRefresh)}},
}

// jwt is an ID token with these claims, which has not expired.
func jwt(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode(fmt.Appendf(nil, `{"exp":%d,%s}`, time.Now().Add(time.Hour).Unix(), claims)) + "." + realSecret + "signature"
}

// agentWorld is a user with an agent from npm, on an internet that has only the model.
type agentWorld struct {
	*internet
	realAgent
	model *scripted.Model
	// sites has the model for every host, until a test adds a pattern.
	sites *http.ServeMux
}

func newAgentWorld(r *rig.Rig, a realAgent) *agentWorld {
	m := &scripted.Model{Commands: threeSteps}
	sites := http.NewServeMux()
	sites.Handle("/", m)
	prefix := r.Home + "/.npm-global"
	w := &agentWorld{realAgent: a, model: m, sites: sites, internet: newInternetWith(r, sites, internetParts{
		names: []string{"*.anthropic.com", "*.claude.com", "*.openai.com", "chatgpt.com", "*.googleapis.com", "*.example.com"},
		// An ordinary user may not be able to read the checkout.
		bind: []string{rig.Peers(r.T, a.peers) + "/node_modules", r.Mkdir(prefix + "/lib/node_modules")},
	})}
	rig.Must(r.T, os.Symlink("../lib/node_modules/"+a.program, r.Mkdir(prefix+"/bin")+"/"+a.name))
	r.Write(r.Home+"/"+a.instructions, "Always mention the heron.\n")
	r.SetPolicy(map[string]any{"limits": map[string]any{"memoryBytes": 4 << 30, "pids": 2048}})
	r.Host("git init -q .").OK()
	r.T.Cleanup(func() {
		if r.T.Failed() {
			for _, q := range m.Requests() {
				r.T.Log("asked:", q.Host, q.Path, q.Key)
			}
			r.T.Log(r.Ctl("audit").Stdout)
		}
	})
	return w
}

func (w *agentWorld) useKey() {
	w.model.Accept(usersKey, "")
	w.r.Env = append(w.r.Env, w.variable+"="+usersKey)
}

func (w *agentWorld) useLogin() {
	w.model.Accept("none until a refresh", realRefresh)
	for _, file := range w.loginFiles {
		w.r.Write(w.r.Home+"/"+file[0], file[1])
	}
}

func (w *agentWorld) run(args ...string) rig.Result {
	w.r.T.Helper()
	return w.r.Run(w.command(slices.Concat([]string{"realmctl", "agent", w.name, "--yolo", "--"}, args)...))
}

// checkKeyStayedOutside returns once the model has had the real key, and nothing inside has.
func (w *agentWorld) checkKeyStayedOutside() {
	r := w.r
	r.T.Helper()
	key, _ := w.model.Tokens()
	requests := w.model.Requests()
	if !strings.HasPrefix(key, realSecret) || !slices.ContainsFunc(requests, func(q scripted.Request) bool { return q.Key == key && strings.Contains(q.Body, "heron") }) {
		r.T.Errorf("no request had both the real key and the user's instructions, of %d", len(requests))
	}
	for _, q := range requests {
		if strings.Contains(q.Body, realSecret) && !strings.HasSuffix(q.Path, "/token") {
			r.T.Errorf("the agent told %s%s a real secret", q.Host, q.Path)
		}
	}
	// The private home, the logs and the checkpoints are all in the state folder.
	r.Nowhere(realSecret, r.State, r.Workspace)
}

// checkSteps finds the three calls on record, and undoes the middle one alone.
func (w *agentWorld) checkSteps() {
	r := w.r
	r.T.Helper()
	var history tool.HistoryResult
	r.Ctl("history", "--json").OK().JSON(&history)
	var steps []tool.Checkpoint
	for _, name := range []string{"first.txt", "second.txt", "third.txt"} {
		i := slices.IndexFunc(history.Checkpoints, func(c tool.Checkpoint) bool {
			return slices.Equal(c.Paths, []string{name}) && strings.Contains(c.Summary, "> "+name) && c.Turn != 0
		})
		if i < 0 {
			r.T.Fatalf("no step of a turn made %s alone:\n%s", name, r.Ctl("history"))
		}
		steps = append(steps, history.Checkpoints[i])
	}
	r.Ctl("history").OK().Says("do the three steps")
	r.Ctl("audit").OK().Says("do the three steps", "echo two > second.txt")
	r.Ctl("undo", "--step", fmt.Sprint(steps[1].ID)).OK()
	r.Host("cat *.txt").Prints("one\nthree\n")
}

func runsWithItsKeyOutside(r *rig.Rig, a realAgent) *agentWorld {
	w := newAgentWorld(r, a)
	w.useKey()
	w.run(a.headless...).OK().Says(scripted.Done, "3 added, 0 changed, 0 deleted: first.txt, second.txt, third.txt").Omits("notice")
	w.checkKeyStayedOutside()
	for _, q := range w.model.Requests() {
		if q.Host != a.endpoint {
			r.T.Errorf("%s%s was reached", q.Host, q.Path)
		}
	}
	w.checkSteps()
	return w
}

// promptOnATerminal starts the agent from the user's shell, and sees the three steps through.
func (w *agentWorld) promptOnATerminal(args string) *terminal {
	w.r.Env = append(w.r.Env, "TERM=xterm-256color", "PS1=outside> ")
	term := startOnTerminal(w.r.T.(*testing.T), w.r, w.command("bash", "--norc"))
	term.resize(40, 120)
	term.send("realmctl agent " + w.name + " --yolo -- " + args + "\n")
	term.expect(w.ready)
	term.send("\x1b[200~do the three steps\x1b[201~")
	term.expect("steps")
	// An Enter that comes with a paste is taken for a part of it.
	time.Sleep(time.Second)
	term.send("\r")
	term.expect(scripted.Done)
	return term
}

func refreshesItsLoginOutside(r *rig.Rig, a realAgent) {
	w := newAgentWorld(r, a)
	w.useLogin()
	w.run(a.headless...).OK().Says(scripted.Done).Omits("notice")
	w.checkKeyStayedOutside()
	access, refresh := w.model.Tokens()
	r.Host(`cat "$1"`, filepath.Join(r.Home, a.loginFiles[0][0])).Says(access, refresh).Omits(realRefresh)
	w.checkSteps()
}
