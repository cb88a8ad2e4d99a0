package integration

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/containerd/ttrpc"

	"realm/integration/internal/rig"
	api "realm/shim/api/v1"
	"realm/shim/tool"
	"realm/spec"
)

// The shim does not serve with the ttrpc library, which other programs call it with.
func TestTheTtrpcLibraryCallsEveryMethod(t *testing.T) {
	r := rig.New(t, os.Geteuid())
	r.Ctl("up").OK()
	conn, err := net.Dial("unix", r.State+"/run/"+r.Target().Key()+".sock")
	rig.Must(t, err)
	defer conn.Close()
	c, ctx, plain := api.NewRealmClient(ttrpc.NewClient(conn)), t.Context(), &api.SessionRequest{}
	state := func(want tool.State) func(*api.SessionResponse, error) {
		return func(got *api.SessionResponse, err error) {
			t.Helper()
			if err != nil || got.Error != nil || got.Snapshot.Status().State != want {
				t.Fatalf("want %s, got %v (%v)", want, got, err)
			}
		}
	}
	active := state(tool.Active)
	active(c.Create(ctx, &api.CreateRequest{PolicyPath: r.Policy}))
	active(c.Start(ctx, plain))
	active(c.Attach(ctx, plain))
	active(c.Status(ctx, plain))
	active(c.Retry(ctx, plain))
	active(c.Detach(ctx, plain))

	// The library refuses a message that has a string which is not UTF-8.
	r.Inside(`ln -s "$(command -v sleep)" /tmp/"$1"; /tmp/"$1" 300 >/dev/null 2>&1 &`, "odd\xff").OK()
	rig.Eventually(t, "the command is listed", func() bool {
		got, err := c.Probe(ctx, plain)
		active(got, err)
		return len(got.Commands) == 1 && strings.HasPrefix(got.Commands[0].Command, "/tmp/odd")
	})
	if got, err := c.Call(ctx, &api.CallRequest{Tool: "read", Params: []byte(`{"path":"../x"}`)}); err != nil || spec.CodeOf(got.Error.Err()) != spec.PathEscape {
		t.Errorf("a refused call gave %v (%v)", got, err)
	}
	talk, err := c.Stream(ctx)
	rig.Must(t, err)
	start := &api.StreamStart{Call: &api.CallRequest{Tool: "exec", Params: []byte(`{"argv":["echo","heron"]}`)}}
	rig.Must(t, talk.Send(&api.StreamInput{Input: &api.StreamInput_Start{Start: start}}))
	if got, err := talk.Recv(); err != nil || !strings.Contains(string(got.GetResult().GetValue()), `heron\n`) {
		t.Errorf("a command gave %v (%v)", got, err)
	}
	rig.Must(t, talk.CloseSend())
	if _, err := talk.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("its stream ended with %v", err)
	}

	events, err := c.Events(ctx, &api.EventsRequest{})
	rig.Must(t, err)
	if e, err := events.Recv(); err != nil || e.Type != tool.EventSubscribed {
		t.Fatalf("the first event is %v (%v)", e, err)
	}
	state(tool.Stopping)(c.Stop(ctx, plain))
	if e, err := events.Recv(); err != nil || e.Event().To != tool.Stopping {
		t.Errorf("the next event is %v (%v)", e, err)
	}
	// The shim may exit before its answer is read.
	_, _ = c.Destroy(ctx, plain)
	rig.Eventually(t, "the session ends", func() bool { return len(r.AllProcesses()) == 0 })
}
