package lite_test

import (
	"context"
	"errors"
	"io"
	"net"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/containerd/ttrpc"

	api "realm/shim/api/v1"
	"realm/shim/internal/lite"
	"realm/shim/tool"
	"realm/spec"
)

// full has no zero field, so that one which is lost on the way shows.
var full = tool.Status{
	State: tool.Active, Reason: "r", LastTransitionAt: time.Unix(1, 2).UTC(), ShimPid: 3, ShimVersion: "v", SessionID: "s", RealmID: "i", ContainerID: "c",
	WorkspaceRoot: "/w", Fork: "f", PolicyPath: "/p", PolicyChanged: true, Mode: spec.FailClosed, Persistent: true, Clients: 4,
	Limits:    spec.LimitReport{Pids: spec.LimitStatus{Value: 5, Enforced: true, By: "b", Detail: "d"}},
	WriteGate: spec.WriteGateStatus{Active: true, Reason: "g"}, Image: &spec.ImageStatus{Name: "n", Digest: "d"},
}

// server is the ttrpc library's, as in the shims of earlier releases.
type server struct{ api.RealmService }

func (server) Status(context.Context, *api.SessionRequest) (*api.SessionResponse, error) {
	return &api.SessionResponse{Snapshot: api.NewSnapshot(full)}, nil
}

func (server) Start(ctx context.Context, _ *api.SessionRequest) (*api.SessionResponse, error) {
	<-ctx.Done()
	time.Sleep(50 * time.Millisecond)
	return nil, ctx.Err()
}

func (server) Call(_ context.Context, r *api.CallRequest) (*api.CallResponse, error) {
	return &api.CallResponse{Value: r.Params}, nil
}

func (server) Events(_ context.Context, _ *api.EventsRequest, out api.Realm_EventsServer) error {
	return errors.Join(out.Send(&api.Event{Type: "one"}), out.Send(&api.Event{Type: "two"}))
}

func (server) Stream(_ context.Context, stream api.Realm_StreamServer) error {
	for {
		in, err := stream.Recv()
		if err != nil {
			return nil //nolint:nilerr // The client has closed its side.
		}
		if err := stream.Send(&api.StreamOutput{Output: &api.StreamOutput_Progress{Progress: strings.Repeat("x", int(in.GetSignal()))}}); err != nil {
			return err
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T) *lite.Conn {
	c, serve := connectUnserved(t)
	serve()
	return c
}

// connectUnserved returns a connection that nobody reads until serve is called.
func connectUnserved(t *testing.T) (c *lite.Conn, serve func()) {
	conn, serve := dialLibrary(t)
	return lite.NewConn(conn), serve
}

func dialLibrary(t *testing.T) (conn *net.UnixConn, serve func()) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	must(t, err)
	rpc, err := ttrpc.NewServer()
	must(t, err)
	api.RegisterRealmService(rpc, server{})
	conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	must(t, err)
	t.Cleanup(func() {
		conn.Close()
		_ = rpc.Close()
	})
	return conn, func() { go rpc.Serve(t.Context(), listener) } //nolint:errcheck // It ends with the test.
}

func TestAStatusArrivesWhole(t *testing.T) {
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() && field.Name != "Egress" {
			t.Errorf("the sample lacks %s", field.Name)
		}
	}
	c := connect(t)
	var r lite.SessionResponse
	must(t, c.Call(t.Context(), "Status", &lite.SessionRequest{}, &r))
	if got := r.Snapshot.Status(); !reflect.DeepEqual(got, full) || r.Error.Err() != nil || lite.MaxJSONBytes != api.MaxJSONBytes {
		t.Errorf("got %+v", got)
	}
}

func TestCallsSideBySideGetTheirOwnAnswers(t *testing.T) {
	c := connect(t)
	var callers sync.WaitGroup
	for _, size := range []int{0, 1, 5000, 100_000, lite.MaxJSONBytes} {
		callers.Go(func() {
			var r lite.CallResponse
			if err := c.Call(t.Context(), "Call", &lite.CallRequest{Params: make([]byte, size)}, &r); err != nil || len(r.Value) != size {
				t.Errorf("sent %d bytes, and got %d (%v)", size, len(r.Value), err)
			}
		})
	}
	callers.Wait()
}

func TestAFailedCallLeavesTheConnectionUsable(t *testing.T) {
	c := connect(t)
	var r lite.SessionResponse
	if err := c.Call(t.Context(), "Later", &lite.SessionRequest{}, &r); err == nil || !strings.Contains(err.Error(), "Later") {
		t.Errorf("an unknown method gave %v", err)
	}
	if err := c.Call(t.Context(), "Call", &lite.CallRequest{Params: make([]byte, 5<<20)}, &r); err == nil {
		t.Error("a message over the limit was sent")
	}
	brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := c.Call(brief, "Start", &lite.SessionRequest{}, &r); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a call past its deadline gave %v", err)
	}
	must(t, c.Call(t.Context(), "Status", &lite.SessionRequest{}, &r))
}

func TestCallsEndWithTheirContextsWhileTheShimReadsNothing(t *testing.T) {
	c, serve := connectUnserved(t)
	// The first fills the socket, and the second waits behind it.
	for _, size := range []int{lite.MaxJSONBytes, 1} {
		brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		err := c.Call(brief, "Call", &lite.CallRequest{Params: make([]byte, size)}, new(lite.CallResponse))
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call of %d bytes gave %v", size, err)
		}
	}
	serve()
	var r lite.CallResponse
	if err := c.Call(t.Context(), "Call", &lite.CallRequest{Params: []byte("after")}, &r); err != nil || string(r.Value) != "after" {
		t.Errorf("once the shim read again, a call gave %q and %v", r.Value, err)
	}
}

func TestAResetTellsOfACallOnlyIfNothingElseWasSent(t *testing.T) {
	for _, signals := range []int{0, 1} {
		address := &net.UnixAddr{Name: filepath.Join(t.TempDir(), "s")}
		listener, err := net.ListenUnix("unix", address)
		must(t, err)
		conn, err := net.DialUnix("unix", nil, address)
		must(t, err)
		talk, err := lite.NewConn(conn).Converse("Stream", &lite.StreamInput{})
		must(t, err)
		for range signals {
			talk.Send(&lite.StreamInput{})
		}
		must(t, listener.Close())
		if err := talk.Receive(t.Context(), new(lite.StreamOutput)); !errors.Is(err, lite.ErrClosed) || errors.Is(err, lite.ErrUnread) != (signals == 0) {
			t.Errorf("after %d further messages: got %v, unread %v", signals, err, errors.Is(err, lite.ErrUnread))
		}
	}
}

func TestStreamsKeepTheirOrderAndEnd(t *testing.T) {
	c := connect(t)
	events, err := c.Listen("Events", &lite.EventsRequest{})
	must(t, err)
	var one, two lite.Event
	must(t, errors.Join(events.Receive(t.Context(), &one), events.Receive(t.Context(), &two)))
	if err := events.Receive(t.Context(), new(lite.Event)); one.Type != "one" || two.Type != "two" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q, %q and %v", one.Type, two.Type, err)
	}

	signal := func(n int32) *lite.StreamInput { return &lite.StreamInput{Input: &lite.StreamInput_Signal{Signal: n}} }
	talk, err := c.Converse("Stream", signal(1))
	must(t, err)
	talk.Send(signal(2))
	talk.CloseSend()
	talk.Send(signal(3))
	var first, second lite.StreamOutput
	must(t, errors.Join(talk.Receive(t.Context(), &first), talk.Receive(t.Context(), &second)))
	if err := talk.Receive(t.Context(), new(lite.StreamOutput)); first.GetProgress() != "x" || second.GetProgress() != "xx" || !errors.Is(err, io.EOF) {
		t.Errorf("got %q, %q and %v", first.GetProgress(), second.GetProgress(), err)
	}

	talk, err = c.Converse("Stream", signal(1))
	must(t, err)
	must(t, talk.Receive(t.Context(), &first))
	c.Close()
	if err := talk.Receive(t.Context(), &first); err == nil {
		t.Error("a stream outlived its connection")
	}
	<-c.Gone()
}
