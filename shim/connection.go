package shim

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/containerd/log"
	"github.com/containerd/ttrpc"
	"github.com/sirupsen/logrus"

	"realm/internal/stack"
	api "realm/shim/api/v1"
	"realm/shim/internal/dispatch"
	"realm/shim/internal/fdpass"
	"realm/shim/internal/session"
	"realm/shim/tool"
)

// connection serves the API to one client. ttrpc does not tell a handler whose
// call it has, so each connection gets a ttrpc server of its own.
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
	rpc, err := ttrpc.NewServer()
	if err == nil {
		api.RegisterRealmService(rpc, c)
		err = rpc.Serve(log.WithLogger(ctx, silent), &oneConn{conn: c.conn})
	}
	if !errors.Is(err, errServed) {
		logrus.WithError(errors.Join(err, c.conn.Close())).Error("serve a connection")
	}
}

// silent is ttrpc's log. It takes a client that hangs up once it has its result for an error.
var silent = logrus.NewEntry(&logrus.Logger{Level: logrus.PanicLevel})

var errServed = errors.New("the connection has been handed over")

// oneConn is a listener that yields one connection. ttrpc goes on serving it
// after Serve has returned.
type oneConn struct {
	conn  net.Conn
	taken bool
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.taken {
		return nil, errServed
	}
	l.taken = true
	return l.conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }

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

func respond(status tool.Status, err error) (*api.SessionResponse, error) {
	return &api.SessionResponse{Snapshot: api.NewSnapshot(status), Error: api.NewError(err)}, nil
}

func (c *connection) after(err error) (*api.SessionResponse, error) {
	return respond(c.session.Snapshot(), err)
}

func (c *connection) Create(_ context.Context, r *api.CreateRequest) (*api.SessionResponse, error) {
	stack.Grow()
	return c.after(c.create(r))
}

// join reports whether the call that came with it may be made.
func (c *connection) join(r *api.StreamJoin, stream api.Realm_StreamServer) (bool, error) {
	s := c.session.Snapshot()
	// A shim that was stopped may find the call of a client that has long given up.
	if s.State != tool.Active || r.Create == nil || c.conn.HungUp() || c.create(r.Create) != nil {
		return false, stream.Send(&api.StreamOutput{Output: &api.StreamOutput_NotJoined{NotJoined: true}})
	}
	if s.Persistent {
		return true, nil
	}
	return true, stream.Send(&api.StreamOutput{Output: &api.StreamOutput_Joined{Joined: api.NewSnapshot(s)}})
}

func (c *connection) create(r *api.CreateRequest) error {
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

func (c *connection) Start(ctx context.Context, _ *api.SessionRequest) (*api.SessionResponse, error) {
	return c.after(c.session.Start(ctx))
}

func (c *connection) Status(context.Context, *api.SessionRequest) (*api.SessionResponse, error) {
	return respond(c.session.Status(), nil)
}

func (c *connection) Probe(ctx context.Context, _ *api.SessionRequest) (*api.SessionResponse, error) {
	c.session.Probe(ctx)
	a := c.session.Activity()
	r := &api.SessionResponse{Snapshot: api.NewSnapshot(a.Status)}
	for _, command := range a.Commands {
		r.Commands = append(r.Commands, &api.Running{Pid: int32(command.Pid), Command: command.Command})
	}
	for _, f := range a.Forwards {
		r.Forwards = append(r.Forwards, &api.Forward{Port: int32(f.Port), HostPort: int32(f.HostPort)})
	}
	return r, nil
}

func (c *connection) Attach(context.Context, *api.SessionRequest) (*api.SessionResponse, error) {
	return c.after(c.attach())
}

func (c *connection) Detach(_ context.Context, r *api.SessionRequest) (*api.SessionResponse, error) {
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

func (c *connection) Stop(context.Context, *api.SessionRequest) (*api.SessionResponse, error) {
	return c.after(c.session.Stop("asked to stop"))
}

func (c *connection) Destroy(context.Context, *api.SessionRequest) (*api.SessionResponse, error) {
	c.session.Destroy("asked to stop")
	return c.after(nil)
}

// Retry is the tool, so that it is audited however it is asked for.
func (c *connection) Retry(ctx context.Context, _ *api.SessionRequest) (*api.SessionResponse, error) {
	_, err := c.dispatcher.Dispatch(ctx, c.newCall(&api.CallRequest{Tool: "retry", Client: "api"}))
	return c.after(err)
}
