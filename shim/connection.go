package shim

import (
	"context"
	"net"
	"sync"

	"realm/shim/internal/dispatch"
	"realm/shim/internal/fdpass"
	"realm/shim/internal/lite"
	"realm/shim/internal/session"
	"realm/shim/tool"
)

// connection serves the API to one client. realm.proto describes its methods.
type connection struct {
	*server
	conn   *fdpass.Sender
	client *dispatch.Client

	mu sync.Mutex
	// detach is nil unless the client is attached.
	detach func()
}

func (s *server) serve(conn *net.UnixConn) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &connection{server: s, client: &dispatch.Client{Gone: ctx.Done()}}
	c.conn = fdpass.NewSender(conn, func() {
		cancel()
		go func() {
			s.count(-1)
			c.leave()
		}()
	})
	go lite.Serve(c.conn, map[string]lite.Method{
		"Create": lite.Unary(c.Create), "Start": lite.Unary(c.Start), "Status": lite.Unary(c.Status), "Probe": lite.Unary(c.Probe),
		"Attach": lite.Unary(c.Attach), "Detach": lite.Unary(c.Detach), "Stop": lite.Unary(c.Stop), "Destroy": lite.Unary(c.Destroy),
		"Retry": lite.Unary(c.Retry), "Events": lite.Many(c.Events), "Call": lite.Unary(c.Call), "Stream": lite.Duplex(c.Stream),
	})
}

func (c *connection) attach() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.client.Gone:
		// leave may have run already, and would not run again.
		return context.Canceled
	default:
	}
	if c.detach == nil {
		c.detach, err = c.session.Attach()
	}
	return err
}

func (c *connection) leave() {
	c.mu.Lock()
	detach := c.detach
	c.detach = nil
	c.mu.Unlock()
	if detach != nil {
		detach()
	} else if !c.connected() {
		// A session that nobody ever attached to ends with its last connection.
		c.session.Reconsider()
	}
}

func respond(status tool.Status, err error) *lite.SessionResponse {
	return &lite.SessionResponse{Snapshot: lite.NewSnapshot(status), Error: lite.NewError(err)}
}

func (c *connection) after(err error) *lite.SessionResponse {
	return respond(c.session.Snapshot(), err)
}

func (c *connection) Create(_ context.Context, r *lite.CreateRequest) *lite.SessionResponse {
	return c.after(c.create(r))
}

// join reports whether the call that came with it may be made.
func (c *connection) join(r *lite.StreamJoin, stream *lite.Call) (bool, error) {
	s := c.session.Snapshot()
	// A shim that was stopped may find the call of a client that has long given up.
	if s.State != tool.Active || r.Create == nil || c.conn.HungUp() || c.create(r.Create) != nil {
		return false, stream.Send(&lite.StreamOutput{Output: &lite.StreamOutput_NotJoined{NotJoined: true}})
	}
	if s.Persistent {
		return true, nil
	}
	return true, stream.Send(&lite.StreamOutput{Output: &lite.StreamOutput_Joined{Joined: lite.NewSnapshot(s)}})
}

func (c *connection) create(r *lite.CreateRequest) error {
	if r.Attach {
		if err := c.attach(); err != nil {
			return err
		}
	}
	err := c.session.Create(session.Request{
		PolicyPath: r.PolicyPath, PolicyMustMatch: r.PolicyMustMatch, GrantWithoutPolicy: r.GrantWithoutPolicy,
		Persistent: r.Persistent, ClientBinary: r.ClientBinary,
	})
	select {
	case <-c.client.Gone:
		// The client died first, when there was no session yet to end.
		c.session.Reconsider()
	default:
	}
	return err
}

func (c *connection) Start(ctx context.Context, _ *lite.SessionRequest) *lite.SessionResponse {
	return c.after(c.session.Start(ctx))
}

func (c *connection) Status(context.Context, *lite.SessionRequest) *lite.SessionResponse {
	return respond(c.session.Status(), nil)
}

func (c *connection) Probe(ctx context.Context, _ *lite.SessionRequest) *lite.SessionResponse {
	c.session.Probe(ctx)
	a := c.session.Activity()
	r := &lite.SessionResponse{Snapshot: lite.NewSnapshot(a.Status)}
	for _, command := range a.Commands {
		r.Commands = append(r.Commands, &lite.Running{Pid: int32(command.Pid), Command: lite.Text(command.Command)})
	}
	for _, f := range a.Forwards {
		r.Forwards = append(r.Forwards, &lite.Forward{Port: int32(f.Port), HostPort: int32(f.HostPort)})
	}
	return r
}

func (c *connection) Attach(context.Context, *lite.SessionRequest) *lite.SessionResponse {
	return c.after(c.attach())
}

func (c *connection) Detach(_ context.Context, r *lite.SessionRequest) *lite.SessionResponse {
	left := make(chan struct{})
	go func() {
		defer close(left)
		c.leave()
	}()
	var early <-chan struct{}
	if r.Early {
		early = c.closed
	}
	select {
	case <-left:
	case <-early:
	}
	return c.after(nil)
}

func (c *connection) Stop(context.Context, *lite.SessionRequest) *lite.SessionResponse {
	return c.after(c.session.Stop("asked to stop"))
}

func (c *connection) Destroy(context.Context, *lite.SessionRequest) *lite.SessionResponse {
	c.session.Destroy("asked to stop")
	return c.after(nil)
}

// Retry is the tool, so that it is audited however it is asked for.
func (c *connection) Retry(ctx context.Context, _ *lite.SessionRequest) *lite.SessionResponse {
	_, err := c.dispatcher.Dispatch(ctx, c.newCall(&lite.CallRequest{Tool: "retry", Client: "api"}))
	return c.after(err)
}
