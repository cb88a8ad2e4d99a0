package client

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"sync/atomic"
	"time"

	"realm/shim/internal/lite"
	"realm/spec"
)

// Request names a tool and its parameters, which are one of package tool's
// types, a json.RawMessage, or nil.
type Request struct {
	Tool   string
	Params any
	// User says that the user asks, not an agent, which opens the tools that
	// grant or restore. A surface that serves an agent never sets it.
	User bool
	// Progress, if set, hears of slow work. It must not block.
	Progress func(message string)
}

func (c *Client) encode(r Request) (*lite.CallRequest, error) {
	params, raw := r.Params.(json.RawMessage)
	if !raw && r.Params != nil {
		var err error
		if params, err = json.Marshal(r.Params); err != nil {
			return nil, spec.Errorf(spec.SchemaInvalid, "%w", err)
		}
	}
	if len(params) > lite.MaxJSONBytes {
		return nil, spec.Errorf(spec.LimitExceeded, "the parameters are over the limit of %d bytes", lite.MaxJSONBytes)
	}
	return &lite.CallRequest{Tool: r.Tool, Params: params, User: r.User, Client: c.target.options.Surface}, nil
}

// decode fills value, if there is one on both sides, even when the call failed.
func (c *Client) decode(r *lite.CallResponse, value any) error {
	if raw, ok := value.(*json.RawMessage); ok {
		*raw = r.Value
	} else if value != nil && len(r.Value) > 0 {
		if err := json.Unmarshal(r.Value, value); err != nil {
			return spec.Errorf(spec.Internal, "cannot read the shim's answer: %w", err)
		}
	}
	err := r.Error.Err()
	if spec.CodeOf(err) != spec.SchemaInvalid {
		return err
	}
	if shim := c.shimVersion(); shim != "" && shim != spec.Version() {
		return spec.Classify(err, spec.Internal).WithHint("the session runs version %s, and this is %s; if the input is right, run `realmctl down` and call again", shim, spec.Version())
	}
	return err
}

// Call runs a tool and decodes its value into value, which may be nil. Ending
// ctx cancels the call, and kills its command.
func (c *Client) Call(ctx context.Context, r Request, value any) error {
	if ctx.Done() != nil || r.Progress != nil {
		s, err := c.stream(ctx, r, opening{})
		if err != nil {
			return err
		}
		defer s.Close()
		return s.Wait(value)
	}
	request, err := c.encode(r)
	if err != nil {
		return err
	}
	response := new(lite.CallResponse)
	if err := c.rpc.Call(ctx, "Call", request, response); err != nil {
		return unreachable(err)
	}
	return c.decode(response, value)
}

// Stream is a call whose content flows through descriptors. Close must follow.
type Stream struct {
	// Files is what the tool handed over. It is empty if the call ended first.
	Files []*os.File

	client  *Client
	rpc     *lite.Stream
	unwatch func() bool
	// overdue is nil for a call with no timeout. abandon ends the wait for the shim.
	overdue *time.Timer
	rpcCtx  context.Context
	abandon context.CancelCauseFunc

	// joining is true of a join until the shim has sent something about its call.
	joining atomic.Bool

	// result or err is set before done is closed.
	done   chan struct{}
	result *lite.CallResponse
	err    error
}

// Stream starts a call, and returns when it has handed over its descriptors
// or has ended.
func (c *Client) Stream(ctx context.Context, r Request) (*Stream, error) {
	return c.stream(ctx, r, opening{stdio: &lite.Stdio{}})
}

// opening says how a stream begins. sent and join are as in Command.
type opening struct {
	stdio *lite.Stdio
	sent  func()
	join  bool
}

func (c *Client) stream(ctx context.Context, r Request, o opening) (*Stream, error) {
	request, err := c.encode(r)
	if err != nil {
		return nil, err
	}
	// Cancelling is a message, so that the result still says what happened.
	s := &Stream{client: c, done: make(chan struct{})}
	s.joining.Store(o.join)
	s.rpcCtx, s.abandon = context.WithCancelCause(context.WithoutCancel(ctx))
	start := &lite.StreamStart{Call: request, Stdio: o.stdio}
	first := &lite.StreamInput{Input: &lite.StreamInput_Start{Start: start}}
	if o.join {
		first = c.joinWith(start)
	}
	if s.rpc, err = c.rpc.Converse("Stream", first); err != nil {
		return nil, s.failure(err)
	}
	if o.sent != nil {
		o.sent()
	}
	s.unwatch = context.AfterFunc(ctx, func() {
		// A shim that has yet to read the join would run it before it read a cancel. It does look for a hang-up.
		if s.joining.Load() {
			s.abandon(ctx.Err())
			c.hangUp()
			return
		}
		s.rpc.Send(&lite.StreamInput{Input: &lite.StreamInput_Cancel{Cancel: true}})
		s.giveUpOnSilence(spec.Errorf(spec.ShimUnreachable, "the call was cancelled, but realm-shim does not answer"))
	})
	if timeout := timeoutOf(request); timeout > 0 {
		s.overdue = time.AfterFunc(timeout, func() {
			s.giveUpOnSilence(spec.Errorf(spec.ToolTimeout, "the timeout of %v has passed, and realm-shim does not answer", timeout).WithHint("`realmctl down` ends the session"))
		})
	}
	goesOn := true
	for goesOn && s.Files == nil {
		goesOn = s.receive(r.Progress)
	}
	if goesOn {
		go func() {
			for s.receive(r.Progress) {
			}
		}()
	}
	return s, nil
}

// receive handles one message, and reports whether the call goes on.
func (s *Stream) receive(progress func(string)) bool {
	var out lite.StreamOutput
	if s.err = s.rpc.Receive(s.rpcCtx, &out); out.GetNotJoined() {
		s.err = ErrNotJoined
	}
	if s.err == nil {
		s.joining.Store(false)
	}
	if joined := out.GetJoined(); joined != nil {
		s.client.opened = joined.Status()
	}
	if opened := out.GetOpened(); opened != nil {
		s.Files, s.err = s.client.conn.Take(opened.First, int(opened.Count))
	}
	if s.result = out.GetResult(); s.result != nil || s.err != nil {
		s.rpc.Forget()
		close(s.done)
		return false
	}
	if message := out.GetProgress(); message != "" && progress != nil {
		progress(message)
	}
	return true
}

// Commit says that all the content has been written.
func (s *Stream) Commit() {
	s.rpc.Send(&lite.StreamInput{Input: &lite.StreamInput_Commit{Commit: true}})
}

// Wait returns when the call has ended, and decodes its value into value,
// which may be nil.
func (s *Stream) Wait(value any) error {
	<-s.done
	if s.result == nil {
		return cmp.Or(context.Cause(s.rpcCtx), s.failure(s.err))
	}
	return s.client.decode(s.result, value)
}

// Close closes the files, and cancels the call if it has not ended.
func (s *Stream) Close() {
	if s.unwatch(); s.overdue != nil {
		s.overdue.Stop()
	}
	for _, f := range s.Files {
		f.Close()
	}
	s.rpc.CloseSend()
}
