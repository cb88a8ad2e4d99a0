package integration

import (
	"encoding/json"
	"os"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// openClient attaches the Go client as the tests' own user.
func openClient(t testing.TB, r *rig.Rig, life client.Lifetime) *client.Client {
	t.Helper()
	c, err := r.Target().Open(t.Context(), life)
	rig.Must(t, err)
	t.Cleanup(func() { c.Close() })
	rig.Must(t, c.StartError())
	return c
}

func TestClientLifecycle(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	c := openClient(t, r, client.Persistent)
	expect := func(state tool.State, clients int) func(tool.Status, error) {
		return func(s tool.Status, err error) {
			t.Helper()
			if err != nil || s.State != state || s.Clients != clients {
				t.Fatalf("want %s with %d clients, got %+v (%v)", state, clients, s, err)
			}
		}
	}
	ctx := t.Context()
	for range 2 {
		expect(tool.Active, 1)(c.Attach(ctx))
	}
	for range 2 {
		expect(tool.Active, 0)(c.Detach(ctx))
	}
	expect(tool.Active, 0)(c.Probe(ctx))
	expect(tool.Active, 0)(c.Retry(ctx))
	for range 2 {
		expect(tool.Stopping, 0)(c.Stop(ctx))
	}
	if n := len(r.Processes()); n != 1 {
		t.Errorf("after stop: %q", r.Leftovers())
	}
	if err := c.Call(ctx, client.Request{Tool: "exec", Params: tool.ExecParams{Argv: []string{"true"}}}, nil); spec.CodeOf(err) != spec.RealmStopping {
		t.Errorf("exec while stopping: %v", err)
	}
	expect(tool.Unbound, 0)(c.Destroy(ctx))
	r.AwaitNothingLeft()
}

func TestDispatcherRefusals(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	r.SetPolicy(map[string]any{"shellEnabled": false})
	c := openClient(t, r, client.Attached)
	for _, row := range []struct {
		tool, params string
		want         spec.Code
	}{
		{"exec", `{"argv":["true"]}`, ""},
		{"sudo", `{}`, spec.SchemaInvalid},
		{"exec", `{"argv":["true"],"env":{"A":"b"}}`, spec.SchemaInvalid},
		{"exec", `{"argv":["true"],"script":"true"}`, spec.SchemaInvalid},
		{"exec", `{"argv":["a\u0000b"]}`, spec.SchemaInvalid},
		{"exec", `{"script":"true"}`, spec.ShellNotAllowed},
		{"exec", `{"argv":["true"],"cwd":".."}`, spec.PathEscape},
		{"exec", `{"argv":["true"],"cwd":"missing"}`, spec.NotFound},
		{"exec", `{"argv":["sleep","300"],"timeoutMs":10}`, spec.ToolTimeout},
	} {
		if err := c.Call(t.Context(), client.Request{Tool: row.tool, Params: json.RawMessage(row.params)}, nil); spec.CodeOf(err) != row.want {
			t.Errorf("%s %s: want %q, got %v", row.tool, row.params, row.want, err)
		}
	}
}

func TestSocketAdmitsOnlyTheSameUser(t *testing.T) {
	// The shim answers a malformed ttrpc request, so an answer shows admission.
	const knock = `python3 -c '
import socket, sys
s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1])
s.sendall(bytes([0, 0, 0, 0, 0, 0, 0, 1, 1, 0]))
sys.exit(0 if s.recv(1) else 1)' "$1"`
	r := rig.New(t, rig.Ordinary())
	r.Ctl("up").OK()
	socket := r.State + "/run/" + r.Target().Key() + ".sock"
	r.Host(knock, socket).OK()
	// Root passes the socket's mode, and so meets the shim's own check.
	if os.Geteuid() == 0 {
		rig.New(t, 0).Host(knock, socket).Fails()
	}
}
