package lite_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/containerd/ttrpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	api "realm/shim/api/v1"
	"realm/shim/internal/lite"
)

const realm = "realm.v1.Realm"

// serve returns the client's end of a connection. Each Start tells started, and later ended.
func serve(t *testing.T) (conn net.Conn, started, ended <-chan error) {
	begin, end := make(chan error, 1), make(chan error, 1)
	ours, theirs := net.Pipe()
	t.Cleanup(func() { ours.Close() })
	go lite.Serve(theirs, map[string]lite.Method{
		"Status": lite.Unary(func(context.Context, *lite.SessionRequest) *lite.SessionResponse {
			return &lite.SessionResponse{Snapshot: lite.NewSnapshot(full)}
		}),
		"Start": lite.Unary(func(ctx context.Context, _ *lite.SessionRequest) *lite.SessionResponse {
			begin <- nil
			<-ctx.Done()
			end <- ctx.Err()
			return &lite.SessionResponse{}
		}),
		"Call": lite.Unary(func(_ context.Context, r *lite.CallRequest) *lite.CallResponse {
			return &lite.CallResponse{Value: append(r.Params, r.Params...)}
		}),
		"Events": lite.Many(func(_ context.Context, r *lite.EventsRequest, c *lite.Call) error {
			if err := errors.Join(c.Send(&lite.Event{}), c.Send(&lite.Event{Type: "two"})); err != nil || !r.Replay {
				return err
			}
			return errors.New("no replay of \xff")
		}),
		"Stream": lite.Duplex(func(ctx context.Context, c *lite.Call) error {
			for {
				var in lite.StreamInput
				if err := c.Receive(ctx, &in); errors.Is(err, io.EOF) || in.GetCancel() {
					return nil
				} else if err != nil {
					return err
				}
				if err := c.Send(&lite.StreamOutput{Output: &lite.StreamOutput_Progress{Progress: strings.Repeat("x", int(in.GetSignal()))}}); err != nil {
					return err
				}
			}
		}),
	})
	return ours, begin, end
}

func libraryClient(t *testing.T) api.RealmClient {
	conn, _, _ := serve(t)
	return api.NewRealmClient(ttrpc.NewClient(conn))
}

func TestTheLibrarysClientGetsItsOwnAnswers(t *testing.T) {
	c := libraryClient(t)
	if r, err := c.Status(t.Context(), &api.SessionRequest{}); err != nil || !reflect.DeepEqual(r.Snapshot.Status(), full) {
		t.Errorf("got %v and %v", r, err)
	}
	var callers sync.WaitGroup
	for _, size := range []int{0, 1, 5000, 100_000, lite.MaxJSONBytes / 2} {
		callers.Go(func() {
			if r, err := c.Call(t.Context(), &api.CallRequest{Params: make([]byte, size)}); err != nil || len(r.Value) != 2*size {
				t.Errorf("sent %d bytes, and got %d (%v)", size, len(r.GetValue()), err)
			}
		})
	}
	callers.Wait()
	if _, err := c.Call(t.Context(), &api.CallRequest{Params: make([]byte, 3<<20)}); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("an answer over the limit gave %v", err)
	}
	_, err := c.Status(t.Context(), &api.SessionRequest{})
	must(t, err)
}

func TestTheLibrarysClientGetsStreamsInOrder(t *testing.T) {
	c := libraryClient(t)
	for _, replay := range []bool{false, true} {
		events, err := c.Events(t.Context(), &api.EventsRequest{Replay: replay})
		must(t, err)
		for _, want := range []string{"", "two"} {
			if e, err := events.Recv(); err != nil || e.Type != want {
				t.Fatalf("want %q, got %v and %v", want, e, err)
			}
		}
		if _, err := events.Recv(); errors.Is(err, io.EOF) == replay || replay && status.Convert(err).Message() != "no replay of \ufffd" {
			t.Errorf("with replay %v, the events ended with %v", replay, err)
		}
	}
	talk, err := c.Stream(t.Context())
	must(t, err)
	for n := range int32(200) {
		must(t, talk.Send(&api.StreamInput{Input: &api.StreamInput_Signal{Signal: n}}))
		if out, err := talk.Recv(); err != nil || len(out.GetProgress()) != int(n) {
			t.Fatalf("message %d gave %v and %v", n, out, err)
		}
	}
	must(t, talk.CloseSend())
	if _, err := talk.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestACallEndsWithItsDeadlineOrItsConnection(t *testing.T) {
	conn, started, ended := serve(t)
	brief, err := proto.Marshal(&ttrpc.Request{Service: realm, Method: "Start", TimeoutNano: int64(time.Millisecond)})
	must(t, err)
	exchange(t, conn, rawFrame(1, 1, 0, brief))
	if _, err := <-started, <-ended; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("past its deadline: %v", err)
	}
	_, err = conn.Write(rawRequest(t, 3, realm, "Start", nil))
	must(t, errors.Join(err, <-started))
	if conn.Close(); !errors.Is(<-ended, context.Canceled) {
		t.Error("a call was not cancelled with its connection")
	}
}

// refusing fails each write, as sendmsg does when its user has too many descriptors in flight.
type refusing struct{ net.Conn }

func (refusing) Write([]byte) (int, error) { return 0, syscall.ETOOMANYREFS }

func TestAnAnswerThatCannotBeSentEndsTheConnection(t *testing.T) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go lite.Serve(refusing{theirs}, nil)
	must(t, ours.SetDeadline(time.Now().Add(10*time.Second)))
	_, err := ours.Write(rawRequest(t, 1, realm, "Status", nil))
	must(t, err)
	if _, err := ours.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the client, waiting for its answer, got %v", err)
	}
}

func rawFrame(id uint32, kind, flags byte, body []byte) []byte {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(body))), id)
	return append(append(header, kind, flags), body...)
}

func rawRequest(t *testing.T, id uint32, service, method string, payload []byte) []byte {
	body, err := proto.Marshal(&ttrpc.Request{Service: service, Method: method, Payload: payload})
	must(t, err)
	return rawFrame(id, 1, 0, body)
}

// exchange sends frames, and returns the next response's stream and code.
func exchange(t *testing.T, conn net.Conn, frames []byte) (uint32, codes.Code) {
	go conn.Write(frames) //nolint:errcheck // The read would fail too.
	header := make([]byte, 10)
	_, err := io.ReadFull(conn, header)
	must(t, err)
	body := make([]byte, binary.BigEndian.Uint32(header))
	_, err = io.ReadFull(conn, body)
	var response ttrpc.Response
	must(t, errors.Join(err, proto.Unmarshal(body, &response)))
	return binary.BigEndian.Uint32(header[4:]), codes.Code(response.Status.GetCode())
}

func TestBadFramesGetTheLibrarysCodesAndSpareTheConnection(t *testing.T) {
	ours, _, _ := serve(t)
	theirs, serveLibrary := dialLibrary(t)
	serveLibrary()
	for _, c := range []struct {
		name   string
		frames []byte
	}{
		{"an unknown method", rawRequest(t, 1, realm, "Later", nil)},
		{"an unknown service", rawRequest(t, 3, "other", "Status", nil)},
		{"an id used again", rawRequest(t, 3, realm, "Status", nil)},
		{"an even id", rawRequest(t, 4, realm, "Status", nil)},
		{"a torn request", rawFrame(5, 1, 0, []byte{0x0a, 0x7f})},
		{"a torn message", rawRequest(t, 7, realm, "Call", []byte{0x0a, 0x7f})},
		{"a frame over the limit", rawFrame(9, 1, 0, make([]byte, 4<<20+1))},
		{"a frame of a later type, and a good call", append(rawFrame(11, 9, 0, []byte("new")), rawRequest(t, 13, realm, "Status", nil)...)},
	} {
		id, code := exchange(t, ours, c.frames)
		if wantID, want := exchange(t, theirs, c.frames); id != wantID || code != want {
			t.Errorf("%s: stream %d got %v, and from the library stream %d got %v", c.name, id, code, wantID, want)
		}
	}
}

func TestMessagesForACallThatIsOverHoldNothingUp(t *testing.T) {
	conn, _, _ := serve(t)
	cancel, err := (&lite.StreamInput{Input: &lite.StreamInput_Cancel{Cancel: true}}).MarshalVT()
	must(t, err)
	frames := rawRequest(t, 1, realm, "Stream", cancel)
	for range 500 {
		frames = append(frames, rawFrame(1, 3, 0, nil)...)
	}
	frames = append(append(frames, rawFrame(1, 3, 5, nil)...), rawFrame(1, 3, 5, nil)...)
	first, _ := exchange(t, conn, append(frames, rawRequest(t, 3, realm, "Status", nil)...))
	if second, _ := exchange(t, conn, nil); first+second != 1+3 {
		t.Errorf("streams %d and %d were answered", first, second)
	}
}
