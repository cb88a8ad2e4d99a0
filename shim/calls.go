package shim

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"syscall"

	"realm/internal/personal"
	"realm/internal/stack"
	api "realm/shim/api/v1"
	"realm/shim/internal/dispatch"
	"realm/shim/tool"
	"realm/spec"
)

func (c *connection) newCall(r *api.CallRequest) *dispatch.Call {
	return &dispatch.Call{Tool: r.GetTool(), Params: r.GetParams(), User: r.GetUser(), Surface: r.GetClient(), Client: c.client, Progress: func(string) {}}
}

func (c *connection) dispatch(ctx context.Context, call *dispatch.Call) *api.CallResponse {
	value, err := c.dispatcher.Dispatch(ctx, call)
	if value == nil {
		return &api.CallResponse{Error: api.NewError(err)}
	}
	encoded, encodeErr := json.Marshal(value)
	// ttrpc would end the whole connection over it.
	if len(encoded) > api.MaxJSONBytes {
		encoded, encodeErr = nil, spec.Errorf(spec.LimitExceeded, "the result is over the limit of %d bytes", api.MaxJSONBytes).WithHint("ask for less at a time")
	}
	return &api.CallResponse{Value: encoded, Error: api.NewError(errors.Join(err, encodeErr))}
}

func (c *connection) Call(ctx context.Context, r *api.CallRequest) (*api.CallResponse, error) {
	return c.dispatch(ctx, c.newCall(r)), nil
}

func (c *connection) Stream(ctx context.Context, stream api.Realm_StreamServer) error {
	stack.Grow()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	start := first.GetStart()
	if join := first.GetJoin(); join != nil {
		if joined, err := c.join(join, stream); !joined || err != nil {
			return err
		}
		start = join.Start
	}
	if start == nil {
		return errors.New("a stream must begin with start")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	inputs, committed, finished := make(chan dispatch.Input, 64), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(finished)
		defer cancel()
		receive(stream, inputs, sync.OnceFunc(func() { close(committed) }), cancel)
	}()

	call := c.newCall(start.Call)
	call.Progress = func(message string) {
		_ = stream.Send(&api.StreamOutput{Output: &api.StreamOutput_Progress{Progress: message}})
	}
	if start.Stdio != nil {
		call.Stream = newStream(start.Stdio)
		call.Stream.Inputs, call.Stream.Committed, call.Stream.Finished = inputs, committed, finished
		call.Stream.Open = func(files ...*os.File) error {
			opened := &api.Descriptors{First: c.conn.Give(files), Count: uint32(len(files))}
			return stream.Send(&api.StreamOutput{Output: &api.StreamOutput_Opened{Opened: opened}})
		}
	}
	err = stream.Send(&api.StreamOutput{Output: &api.StreamOutput_Result{Result: c.dispatch(ctx, call)}})
	<-finished
	return err
}

func newStream(stdio *api.Stdio) *dispatch.Stream {
	s := &dispatch.Stream{MergeStderr: stdio.MergeStderr, Background: stdio.Background, Capture: stdio.Capture, Settings: personal.Only(stdio.Settings)}
	for _, arg := range stdio.Argv {
		s.Argv = append(s.Argv, string(arg))
	}
	if t := stdio.Terminal; t != nil {
		s.Terminal = &tool.Terminal{Rows: uint16(t.Rows), Columns: uint16(t.Columns), Name: t.Name}
	}
	return s
}

// receive reads until the client closes its side or goes. It never waits on
// the call, since ttrpc fails a stream whose reader stalls.
func receive(stream api.Realm_StreamServer, inputs chan<- dispatch.Input, commit, cancel func()) {
	for {
		in, err := stream.Recv()
		switch {
		case err != nil:
			return
		case in.GetCancel():
			cancel()
		case in.GetCommit():
			commit()
		default:
			select {
			case inputs <- dispatch.Input{Signal: syscall.Signal(in.GetSignal()), CloseOutput: int(in.GetCloseOutput())}:
			default:
			}
		}
	}
}
