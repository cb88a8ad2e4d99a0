package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

// mcpClients are the official TypeScript clients, the newer in both its modes.
var mcpClients = []string{"sdk", "client-handshake", "client-stateless"}

type mcpArgs = map[string]any

// mcpPipe exchanges JSON lines with a program.
type mcpPipe struct {
	t   testing.TB
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func startMCPPipe(r *rig.Rig, cmd *exec.Cmd) mcpPipe {
	r.T.Helper()
	in, err := cmd.StdinPipe()
	rig.Must(r.T, err)
	return mcpPipe{t: r.T, cmd: cmd, in: in, out: r.Start(cmd)}
}

// send takes a string as the line itself.
func (p mcpPipe) send(message any) {
	p.t.Helper()
	line, isText := message.(string)
	if !isText {
		encoded, err := json.Marshal(message)
		rig.Must(p.t, err)
		line = string(encoded)
	}
	_, err := io.WriteString(p.in, line+"\n")
	rig.Must(p.t, err)
}

func (p mcpPipe) receive(message any) {
	p.t.Helper()
	line, err := p.out.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, message)
	}
	if err != nil {
		p.t.Fatalf("%q: %v after %.500q", p.cmd.Args, err, line)
	}
}

func mcpPeer(path string) string { return rig.Repo + "/integration/peers/mcp/" + path }

// mcpNode prepares a program that needs Node. It runs as the tests' own user,
// since an ordinary one may not be able to read the checkout.
func mcpNode(r *rig.Rig, script string, args ...string) *exec.Cmd {
	r.T.Helper()
	node, err := exec.LookPath("node")
	rig.Must(r.T, err)
	cmd := r.Command(node, append([]string{rig.Peers(r.T, "mcp") + "/" + script}, args...)...)
	cmd.SysProcAttr.Credential = nil
	return cmd
}

// mcpHost is an official client with `realmctl mcp` as its server.
type mcpHost struct {
	mcpPipe
	// uncalled holds the listed tools that have not yet succeeded.
	uncalled map[string]bool
}

func startMCPHost(r *rig.Rig, client string) *mcpHost {
	r.T.Helper()
	args := []string{client}
	if r.UID != os.Geteuid() {
		args = append(args, "setpriv", fmt.Sprint("--reuid=", r.UID), fmt.Sprint("--regid=", r.GID), "--clear-groups")
	}
	cmd := mcpNode(r, "host.mjs", append(args, "realmctl", "mcp")...)
	cmd.Stderr = os.Stderr
	h := &mcpHost{mcpPipe: startMCPPipe(r, cmd), uncalled: map[string]bool{}}
	var hello struct{ Tools []struct{ Name string } }
	if h.receive(&hello); len(hello.Tools) == 0 {
		r.T.Fatal("no tools are listed")
	}
	for _, t := range hello.Tools {
		h.uncalled[t.Name] = true
	}
	return h
}

// eachMCPClient runs test with each client, as root and as an ordinary user.
func eachMCPClient(t *testing.T, test func(t *testing.T, r *rig.Rig, client string)) {
	for _, client := range mcpClients {
		t.Run(client, func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) { test(t, r, client) })
		})
	}
}

func (h *mcpHost) call(name string, args mcpArgs) mcpResult {
	h.t.Helper()
	h.send(mcpArgs{"name": name, "arguments": args})
	result := h.result()
	if !result.IsError {
		delete(h.uncalled, name)
	}
	return result
}

func (h *mcpHost) sh(script string) mcpResult {
	h.t.Helper()
	return h.call("exec", mcpArgs{"argv": []string{"sh", "-c", script}})
}

func (h *mcpHost) result() mcpResult {
	h.t.Helper()
	answer := struct {
		Result  mcpResult
		Failure string
	}{Result: mcpResult{t: h.t}}
	if h.receive(&answer); answer.Failure != "" {
		h.t.Fatal(answer.Failure)
	}
	return answer.Result
}

// mcpResult is the result of tools/call. Its checks end the test if they fail.
type mcpResult struct {
	IsError           bool
	Content           []struct{ Text string }
	StructuredContent map[string]any

	t testing.TB
}

func (r mcpResult) text() string {
	if len(r.Content) != 1 {
		return ""
	}
	return r.Content[0].Text
}

func (r mcpResult) require(ok bool, format string, args ...any) mcpResult {
	if r.t.Helper(); !ok {
		r.t.Fatalf("want %s, but got\n%.2000s\n%.2000s", fmt.Sprintf(format, args...), r.text(), fmt.Sprint(r.StructuredContent))
	}
	return r
}

// has requires success, and these values among the structured ones.
func (r mcpResult) has(fields mcpArgs) mcpResult {
	r.t.Helper()
	for key, want := range fields {
		r.require(fmt.Sprint(r.StructuredContent[key]) == fmt.Sprint(want), "%s to be %v", key, want)
	}
	return r.require(!r.IsError, "success")
}

func (r mcpResult) says(parts ...string) mcpResult {
	r.t.Helper()
	for _, part := range parts {
		r.require(strings.Contains(r.text(), part), "%q in the text", part)
	}
	return r
}

// refused requires the code and a hint, in both the structure and the text.
func (r mcpResult) refused(code spec.Code) mcpResult {
	r.t.Helper()
	e, _ := r.StructuredContent["error"].(map[string]any)
	hint, _ := e["hint"].(string)
	return r.require(r.IsError && e["code"] == string(code) && hint != "", "%s", code).says(string(code)+": ", "\nhint: "+hint)
}
