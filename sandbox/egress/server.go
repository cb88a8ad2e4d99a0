package egress

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

// Server owns a listener and every connection that came through it.
type Server struct {
	listener net.Listener
	// ctx ends when the server does, and its cause says why.
	ctx  context.Context
	stop context.CancelCauseFunc
	// slots holds one for each open connection. Servers may share it.
	slots chan struct{}
}

func newServer(ctx context.Context, listener net.Listener, slots chan struct{}) *Server {
	s := &Server{listener: listener, slots: slots}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	context.AfterFunc(s.ctx, func() { listener.Close() })
	return s
}

// Addr returns the listener's address.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Err returns why the server has ended, or nil while it serves.
func (s *Server) Err() error { return context.Cause(s.ctx) }

// Close frees the port and ends every connection. It can be repeated.
func (s *Server) Close() {
	s.stop(net.ErrClosed)
	s.listener.Close()
}

// accept gives each connection to serve, which must see it closed, or to full,
// which must not block.
func (s *Server) accept(serve func(*client), full func(net.Conn)) {
	defer s.Close()
	for {
		conn, err := s.listener.Accept()
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			// The connection waits in the backlog until a descriptor is free.
			time.Sleep(50 * time.Millisecond)
			continue
		} else if err != nil {
			s.stop(err)
			return
		}
		select {
		case s.slots <- struct{}{}:
			c := &client{Conn: conn}
			c.ctx, c.cancel = context.WithCancel(s.ctx)
			// Free the slot before closing, so that a client which reconnects at once is not turned away.
			c.free = sync.OnceFunc(func() { <-s.slots; conn.Close() })
			context.AfterFunc(c.ctx, c.free)
			go serve(c)
		default:
			full(conn)
			conn.Close()
		}
	}
}

// client is an accepted connection, whose bytes can be looked at and put back.
type client struct {
	net.Conn
	// ctx ends when the connection is closed.
	ctx    context.Context
	cancel func()
	free   func()

	unread []byte
	// tunnelled is set where HTTP is being served inside a tunnel.
	tunnelled *request
	// link is set where that tunnel's TLS ends at the proxy.
	link *link
}

func (c *client) Read(b []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// putBack makes b, which it keeps, the next bytes to be read.
func (c *client) putBack(b []byte) { c.unread = append(b, c.unread...) }

func (c *client) peek() (byte, error) {
	first := make([]byte, 1)
	if _, err := c.Read(first); err != nil {
		return 0, err
	}
	c.putBack(first)
	return first[0], nil
}

// CloseWrite lets the HTTP server deliver a refusal before it hangs up on a
// client that is still sending.
func (c *client) CloseWrite() error { return closeWrite(c.Conn) }

func (c *client) Close() error {
	c.free()
	c.cancel()
	return nil
}
