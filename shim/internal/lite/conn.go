package lite

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"realm/internal/stack"
)

// maxUnread is how far a stream's reader may fall behind before the stream fails.
const maxUnread = 4096

// ErrClosed ends every call once the connection has ended.
var ErrClosed = errors.New("the connection has been closed")

// ErrUnread is ErrClosed where the shim is known not to have read all of the call.
var ErrUnread = fmt.Errorf("%w", ErrClosed)

// Failure is the error with which the shim ended one call.
type Failure string

func (f Failure) Error() string { return string(f) }

// Socket is a unix socket whose descriptor does not block.
type Socket interface {
	io.ReadWriteCloser
	syscall.Conn
}

// Conn is a client's connection, and trusts the shim. It is safe for concurrent use.
type Conn struct {
	conn Socket
	// ended is set before gone is closed.
	gone  chan struct{}
	ended error

	// sending keeps ids rising on the wire, as the shim requires. It is never held across a wait.
	sending sync.Mutex
	lastID  uint32
	// backlog is what the socket had no room for. Its first part is being written.
	backlog [][]byte
	posts   atomic.Uint64

	// mu guards streams, and each one's unread and end. It is taken after sending.
	mu      sync.Mutex
	streams map[uint32]*Stream
}

// NewConn takes over conn.
func NewConn(conn Socket) *Conn {
	c := &Conn{conn: conn, gone: make(chan struct{}), ended: ErrClosed, streams: map[uint32]*Stream{}}
	go c.read()
	return c
}

// Close ends the connection, and every call on it. It can be repeated.
func (c *Conn) Close() { _ = c.conn.Close() }

// Gone is closed when the connection has ended.
func (c *Conn) Gone() <-chan struct{} { return c.gone }

func (c *Conn) read() {
	stack.Grow()
	defer close(c.gone)
	defer c.Close()
	in := bufio.NewReader(c.conn)
	for {
		f, err := readFrame(in)
		if err != nil {
			// The kernel's word for a socket that was closed with data in it, or never accepted.
			// It does not say which data, so it tells of a call only if nothing else was sent.
			if errors.Is(err, syscall.ECONNRESET) && c.posts.Load() <= 1 {
				c.ended = ErrUnread
			}
			return
		}
		c.deliver(f.id, f.kind, f.flags, f.body)
	}
}

func (c *Conn) deliver(id uint32, kind, flags byte, body []byte) {
	var end error
	if kind == typeResponse {
		var outcome Outcome
		if end = outcome.UnmarshalVT(body); outcome.GetStatus().GetCode() != 0 {
			end = Failure(outcome.Status.Message)
		}
		if body, flags = outcome.Payload, flagClosed; end != nil {
			flags = flagNoData
		}
	}
	if flags&flagClosed != 0 {
		end = io.EOF
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.streams[id]
	if s == nil {
		return
	}
	if flags&flagNoData == 0 {
		s.unread = append(s.unread, body)
	}
	if end == nil && len(s.unread) > maxUnread {
		end = errors.New("its messages were not read")
	}
	if s.end = end; end != nil {
		delete(c.streams, id)
	}
	select {
	case s.news <- struct{}{}:
	default:
	}
}

// begin sends a request and, unless it is nil, the first message of a stream.
func (c *Conn) begin(request *Envelope, flags byte, first Message) (*Stream, error) {
	request.Service = service
	c.sending.Lock()
	defer c.sending.Unlock()
	// A client's ids are odd.
	c.lastID = (c.lastID + 1) | 1
	s := &Stream{conn: c, id: c.lastID, news: make(chan struct{}, 1)}
	frames, err := appendFrame(nil, s.id, typeRequest, flags, request)
	if err == nil && first != nil {
		frames, err = appendFrame(frames, s.id, typeData, 0, first)
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.streams[s.id] = s
	c.mu.Unlock()
	if err := c.post(frames); err != nil {
		s.Forget()
		return nil, ErrUnread
	}
	return s, nil
}

// Call makes a call that has one answer. The shim is told ctx's deadline.
func (c *Conn) Call(ctx context.Context, method string, in, out Message) error {
	request := &Envelope{Method: method}
	if deadline, ok := ctx.Deadline(); ok {
		request.TimeoutNano = max(1, time.Until(deadline).Nanoseconds())
	}
	var err error
	if request.Payload, err = appendMessage(nil, in); err != nil {
		return err
	}
	s, err := c.begin(request, 0, nil)
	if err != nil {
		return err
	}
	defer s.Forget()
	return s.Receive(ctx, out)
}

// Listen makes a call that has many answers.
func (c *Conn) Listen(method string, in Message) (*Stream, error) {
	payload, err := appendMessage(nil, in)
	if err != nil {
		return nil, err
	}
	return c.begin(&Envelope{Method: method, Payload: payload}, flagClosed, nil)
}

// Converse makes a call in which both sides send many messages.
func (c *Conn) Converse(method string, first Message) (*Stream, error) {
	return c.begin(&Envelope{Method: method}, flagOpen, first)
}
