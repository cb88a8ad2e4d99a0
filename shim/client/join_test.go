package client

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/containerd/ttrpc"

	api "realm/shim/api/v1"
	"realm/spec"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// joinTo runs a command with Join against a shim that serve plays, once the call has been sent.
func joinTo(ctx context.Context, t *testing.T, serve func(net.Listener)) error {
	target := Target{Workspace: t.TempDir(), StateDir: t.TempDir()}
	must(t, os.Chmod(target.StateDir, 0o700))
	must(t, target.PrepareStateDir())
	socket, err := target.dir().Listen(target.Key())
	must(t, err)
	listener, err := net.FileListener(socket)
	must(t, errors.Join(err, socket.Close()))
	defer listener.Close()
	c, err := target.Connect()
	must(t, err)
	t.Cleanup(c.Leave)
	_, err = c.Exec(ctx, Command{Join: true, Sent: func() { go serve(listener) }})
	return err
}

// answering is a shim that reads a stream's first message, and then answers.
type answering struct {
	api.RealmService
	answer func(api.Realm_StreamServer) error
}

func (a answering) Stream(_ context.Context, stream api.Realm_StreamServer) error {
	_, err := stream.Recv()
	return errors.Join(err, a.answer(stream))
}

func TestACommandIsRunAgainOnlyIfItCannotHaveRun(t *testing.T) {
	shim := func(answer func(api.Realm_StreamServer) error) func(net.Listener) {
		rpc, err := ttrpc.NewServer()
		must(t, err)
		t.Cleanup(func() { _ = rpc.Close() })
		api.RegisterRealmService(rpc, answering{answer: answer})
		return func(listener net.Listener) { _ = rpc.Serve(t.Context(), listener) }
	}
	dying := func(afterBytes int) func(net.Listener) {
		return func(listener net.Listener) {
			if conn, err := listener.Accept(); err == nil {
				_, _ = conn.Read(make([]byte, afterBytes))
				conn.Close()
			}
		}
	}
	for _, row := range []struct {
		what  string
		serve func(net.Listener)
		again bool
	}{
		{"declines", shim(func(s api.Realm_StreamServer) error {
			return s.Send(&api.StreamOutput{Output: &api.StreamOutput_NotJoined{NotJoined: true}})
		}), true},
		{"knows no joins", shim(func(api.Realm_StreamServer) error { return errors.New("a stream must begin with start") }), true},
		{"ends before it accepts", func(listener net.Listener) { listener.Close() }, true},
		{"dies as it reads", dying(1), true},
		{"dies once it has read", dying(1 << 16), false},
		{"fails once it has begun", shim(func(s api.Realm_StreamServer) error {
			return errors.Join(s.Send(&api.StreamOutput{Output: &api.StreamOutput_Progress{Progress: "at work"}}), errors.New("broken"))
		}), false},
	} {
		if err := joinTo(t.Context(), t, row.serve); errors.Is(err, ErrNotJoined) != row.again || !row.again && spec.CodeOf(err) != spec.ShimUnreachable {
			t.Errorf("a shim that %s gives %v", row.what, err)
		}
	}
}

func TestAJoinThatIsCancelledBeforeItsAnswerHangsUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	hungUp := make(chan error)
	err := joinTo(ctx, t, func(listener net.Listener) {
		conn, err := listener.Accept()
		if cancel(); err == nil {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			_, err = io.ReadAll(conn)
		}
		hungUp <- err
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	must(t, <-hungUp)
}
