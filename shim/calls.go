package shim

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"syscall"

	"realm/internal/personal"
	"realm/shim/internal/dispatch"
	"realm/shim/internal/lite"
	"realm/shim/tool"
	"realm/spec"
)

func (c *connection) newCall(r *lite.CallRequest) *dispatch.Call {
	return &dispatch.Call{Tool: r.GetTool(), Params: r.GetParams(), User: r.GetUser(), Surface: r.GetClient(), Client: c.client, Progress: func(string) {}}
}

func (c *connection) dispatch(ctx context.Context, call *dispatch.Call) *lite.CallResponse {
	value, err := c.dispatcher.Dispatch(ctx, call)
	if value == nil {
		return &lite.CallResponse{Error: lite.NewError(err)}
	}
	encoded, encodeErr := json.Marshal(value)
	if len(encoded) > lite.MaxJSONBytes {
		encoded, encodeErr = nil, spec.Errorf(spec.LimitExceeded, "the result is over the limit of %d bytes", lite.MaxJSONBytes).WithHint("ask for less at a time")
	}
	return &lite.CallResponse{Value: encoded, Error: lite.NewError(errors.Join(err, encodeErr))}
}

func (c *connection) Call(ctx context.Context, r *lite.CallRequest) *lite.CallResponse {
	return c.dispatch(ctx, c.newCall(r))
}

func (c *connection) Stream(ctx context.Context, stream *lite.Call) error {
	var first lite.StreamInput
	if err := stream.Receive(ctx, &first); err != nil {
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
	work, cancel := context.WithCancel(ctx)
	defer cancel()
	inputs, committed, finished := make(chan dispatch.Input, 64), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(finished)
		defer cancel()
		receive(ctx, stream, inputs, sync.OnceFunc(func() { close(committed) }), cancel)
	}()

	call := c.newCall(start.Call)
	call.Progress = func(message string) {
		_ = stream.Send(&lite.StreamOutput{Output: &lite.StreamOutput_Progress{Progress: lite.Text(message)}})
	}
	if start.Stdio != nil {
		call.Stream = newStream(start.Stdio)
		call.Stream.Inputs, call.Stream.Committed, call.Stream.Finished = inputs, committed, finished
		call.Stream.Open = func(files ...*os.File) error {
			opened := &lite.Descriptors{First: c.conn.Give(files), Count: uint32(len(files))}
			return stream.Send(&lite.StreamOutput{Output: &lite.StreamOutput_Opened{Opened: opened}})
		}
	}
	err := stream.Send(&lite.StreamOutput{Output: &lite.StreamOutput_Result{Result: c.dispatch(work, call)}})
	<-finished
	return err
}

func newStream(stdio *lite.Stdio) *dispatch.Stream {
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
// the call, since that would hold up the whole connection.
func receive(ctx context.Context, stream *lite.Call, inputs chan<- dispatch.Input, commit, cancel func()) {
	for {
		var in lite.StreamInput
		switch err := stream.Receive(ctx, &in); {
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
