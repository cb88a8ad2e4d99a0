package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"realm/shim/internal/fdpass"
	"realm/shim/internal/lite"
	"realm/shim/tool"
	"realm/spec"
)

// Client is one connection to a shim. It is safe for concurrent use. Its
// attachment, calls and commands all end with it.
type Client struct {
	target Target
	conn   *fdpass.Receiver
	rpc    *lite.Conn

	opened   tool.Status
	startErr error
	// joined says that a Command has taken the place of Open, and so opened may be empty.
	joined atomic.Bool
	// silent says that the shim has left a question unanswered.
	silent atomic.Bool
}

func newClient(t Target, conn *net.UnixConn) *Client {
	receiver := fdpass.NewReceiver(conn)
	return &Client{target: t, conn: receiver, rpc: lite.NewConn(receiver)}
}

func (c *Client) hangUp() { c.rpc.Close() }

// Target returns the session's place.
func (c *Client) Target() Target { return c.target }

// Opened returns the session's status as Open left it.
func (c *Client) Opened() tool.Status { return c.opened }

// StartError returns why the start that Open waited for failed, or nil.
func (c *Client) StartError() error { return c.startErr }

// Gone is closed when the connection has ended.
func (c *Client) Gone() <-chan struct{} { return c.rpc.Gone() }

// Ended reports whether the connection has ended. It asks the kernel, which
// knows before Gone is closed.
func (c *Client) Ended() bool { return c.conn.HungUp() }

// Close leaves the session. If that ends it, Close returns when it is gone.
func (c *Client) Close() error {
	defer c.hangUp()
	if !c.mayEndSession() {
		return nil
	}
	shim := c.target.openShim()
	defer shim.close()
	ctx, cancel := context.WithTimeout(context.Background(), teardownWait)
	defer cancel()
	status, err := c.Detach(ctx)
	if c.hangUp(); err == nil && status.State == tool.Unbound {
		shim.await(ctx)
	}
	return nil
}

// Leave is Close that returns a few milliseconds sooner from a session that it
// ends: once no command lives and all is recorded. The shim exits just after.
func (c *Client) Leave() {
	defer c.hangUp()
	if c.mayEndSession() {
		ctx, cancel := context.WithTimeout(context.Background(), teardownWait)
		defer cancel()
		_, _ = c.ask(ctx, "Detach", &lite.SessionRequest{Early: true})
	}
}

func (c *Client) mayEndSession() bool {
	return c.opened.ShimPid != 0 && !c.opened.Persistent && !c.silent.Load()
}

// unreachable classes a failure of the RPC itself.
func unreachable(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return spec.Errorf(spec.ShimUnreachable, "lost the connection to realm-shim: %w", err)
}

// ask makes one of the calls that answer with the session's status.
func (c *Client) ask(ctx context.Context, method string, request lite.Message) (tool.Status, error) {
	var r lite.SessionResponse
	return snapshot(&r, c.rpc.Call(ctx, method, request, &r))
}

func snapshot(r *lite.SessionResponse, err error) (tool.Status, error) {
	if err != nil {
		return tool.Status{}, unreachable(err)
	}
	return r.Snapshot.Status(), r.Error.Err()
}

// Start brings the sandbox up, or waits for the start under way.
func (c *Client) Start(ctx context.Context) (tool.Status, error) {
	return c.ask(ctx, "Start", &lite.SessionRequest{})
}

// Status describes the session without looking at its container.
func (c *Client) Status(ctx context.Context) (tool.Status, error) {
	return c.ask(ctx, "Status", &lite.SessionRequest{})
}

// Probe checks the container and its guards, and then describes the session.
func (c *Client) Probe(ctx context.Context) (tool.Status, error) {
	return c.ask(ctx, "Probe", &lite.SessionRequest{})
}

// Activity is Probe, and also lists the running commands and the forwards.
func (c *Client) Activity(ctx context.Context) (tool.Activity, error) {
	r := new(lite.SessionResponse)
	err := c.rpc.Call(ctx, "Probe", &lite.SessionRequest{}, r)
	a := tool.Activity{Commands: []tool.Running{}, Forwards: []tool.Forward{}}
	for _, command := range r.GetCommands() {
		a.Commands = append(a.Commands, tool.Running{Pid: int(command.Pid), Command: command.Command})
	}
	for _, f := range r.GetForwards() {
		a.Forwards = append(a.Forwards, tool.Forward{Port: int(f.Port), HostPort: int(f.HostPort)})
	}
	a.Status, err = snapshot(r, err)
	return a, err
}

// Attach keeps the session from ending. Open has done it already.
func (c *Client) Attach(ctx context.Context) (tool.Status, error) {
	return c.ask(ctx, "Attach", &lite.SessionRequest{})
}

// Detach undoes Attach.
func (c *Client) Detach(ctx context.Context) (tool.Status, error) {
	return c.ask(ctx, "Detach", &lite.SessionRequest{})
}

// Stop ends the container and leaves the session in the stopping state.
func (c *Client) Stop(ctx context.Context) (tool.Status, error) {
	return c.ask(ctx, "Stop", &lite.SessionRequest{})
}

// Destroy ends the session for every client. Target.Down also copes with a
// shim that does not answer.
func (c *Client) Destroy(ctx context.Context) (tool.Status, error) {
	return c.ask(ctx, "Destroy", &lite.SessionRequest{})
}

// Retry reads the policy again and makes a new container, from the error state.
func (c *Client) Retry(ctx context.Context) (tool.Status, error) {
	return c.ask(ctx, "Retry", &lite.SessionRequest{})
}

// Events calls hear with each event, the first being EventSubscribed, until
// the session ends or hear fails. replay begins with the recent events. A slow
// hear is fed from a queue.
func (c *Client) Events(ctx context.Context, replay bool, hear func(tool.Event) error) error {
	stream, err := c.rpc.Listen("Events", &lite.EventsRequest{Replay: replay})
	if err != nil {
		return unreachable(err)
	}
	defer stream.Forget()
	for {
		var e lite.Event
		if err := cmp.Or(ctx.Err(), stream.Receive(ctx, &e)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return unreachable(err)
		}
		if err := hear(e.Event()); err != nil {
			return err
		}
	}
}
