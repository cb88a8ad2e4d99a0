package lite

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"realm/internal/stack"
)

// maxInputs is how many of a client's messages a Duplex may leave unread.
const maxInputs = 64

var (
	errUnknownMethod = errors.New("unknown method")
	errBadRequest    = errors.New("bad request")
)

// buffers are for what is being sent. The shim's heap is so small that without them, every
// dozen large answers would cost a garbage collection.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

type server struct {
	conn    io.WriteCloser
	methods map[string]Method
	// lastID belongs to the goroutine that reads the connection.
	lastID uint32
	// sending is held while one frame is written.
	sending sync.Mutex

	// mu guards listening, which has each Duplex under way.
	mu        sync.Mutex
	listening map[uint32]*Call
}

// Serve answers a client until the connection ends, and then closes it and cancels the
// calls, without waiting for them. Nothing that a client sends ends the connection.
func Serve(conn io.ReadWriteCloser, methods map[string]Method) {
	ctx, cancel := context.WithCancel(context.Background())
	defer conn.Close()
	defer cancel()
	s := &server{conn: conn, methods: methods, listening: map[uint32]*Call{}}
	for in := bufio.NewReader(conn); ; {
		f, err := readFrame(in)
		switch {
		case errors.Is(err, errTooLarge):
		case err != nil:
			return
		case f.kind == typeRequest:
			err = s.begin(ctx, f)
		case f.kind == typeData:
			s.deliver(f)
		}
		if err != nil {
			s.finish(f.id, nil, err)
		}
	}
}

func (s *server) begin(ctx context.Context, f frame) error {
	if f.id%2 == 0 || f.id <= s.lastID {
		return fmt.Errorf("%w: its id must be odd, and above the last", errBadRequest)
	}
	s.lastID = f.id
	var request Envelope
	if err := request.UnmarshalVT(f.body); err != nil {
		return fmt.Errorf("%w: %w", errBadRequest, err)
	}
	method, known := s.methods[request.Method]
	if !known || request.Service != service {
		return fmt.Errorf("%w %q of %q", errUnknownMethod, request.Method, request.Service)
	}
	var cancel context.CancelFunc
	if request.TimeoutNano == 0 {
		ctx, cancel = context.WithCancel(ctx)
	} else {
		ctx, cancel = context.WithTimeout(ctx, time.Duration(request.TimeoutNano))
	}
	c := &Call{server: s, id: f.id, request: request.Payload, done: ctx.Done()}
	if method.duplex {
		// ttrpc lets the first message come with the request.
		if c.inputs = make(chan []byte, maxInputs); len(request.Payload) > 0 {
			c.inputs <- request.Payload
		}
		s.mu.Lock()
		s.listening[c.id] = c
		s.mu.Unlock()
	}
	go func() {
		stack.Grow()
		answer, err := method.serve(ctx, c)
		cancel()
		s.mu.Lock()
		delete(s.listening, c.id)
		s.mu.Unlock()
		s.finish(c.id, answer, err)
	}()
	return nil
}

// deliver drops what comes for a call that is over, since the client could not know of that yet.
func (s *server) deliver(f frame) {
	s.mu.Lock()
	c := s.listening[f.id]
	s.mu.Unlock()
	if c == nil || c.closed {
		return
	}
	if f.flags&flagNoData == 0 {
		select {
		case c.inputs <- f.body:
		case <-c.done:
		}
	}
	if c.closed = f.flags&flagClosed != 0; c.closed {
		close(c.inputs)
	}
}

// finish sends a call's last frame. If that fails, the connection has ended.
func (s *server) finish(id uint32, answer Message, err error) {
	if answer == nil && err == nil {
		_ = s.send(id, typeData, flagClosed|flagNoData, &Envelope{})
		return
	}
	if err == nil {
		payload := buffers.Get().(*[]byte)
		defer buffers.Put(payload)
		if *payload, err = appendMessage((*payload)[:0], answer); err == nil {
			if err = s.send(id, typeResponse, 0, &Outcome{Status: &Outcome_Status{}, Payload: *payload}); !errors.Is(err, errTooLarge) {
				return
			}
		}
	}
	_ = s.send(id, typeResponse, 0, &Outcome{Status: &Outcome_Status{Code: codeOf(err), Message: text(err.Error())}})
}

func (s *server) send(id uint32, kind, flags byte, m Message) (err error) {
	frame := buffers.Get().(*[]byte)
	defer buffers.Put(frame)
	if *frame, err = appendFrame((*frame)[:0], id, kind, flags, m); err != nil {
		return err
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	if _, err = s.conn.Write(*frame); err != nil {
		// Part of the frame may be lost, or descriptors that were already numbered. The client
		// could trust nothing that came after.
		s.conn.Close()
	}
	return err
}

// codeOf returns the gRPC status code that the ttrpc library gives such an error.
func codeOf(err error) int32 {
	const canceled, unknown, invalidArgument, deadlineExceeded, resourceExhausted, outOfRange, unimplemented, internal = 1, 2, 3, 4, 8, 11, 12, 13
	for cause, code := range map[error]int32{
		context.Canceled: canceled, context.DeadlineExceeded: deadlineExceeded, io.EOF: outOfRange,
		errBadRequest: invalidArgument, errTooLarge: resourceExhausted, errUnknownMethod: unimplemented, errMalformed: internal,
	} {
		if errors.Is(err, cause) {
			return code
		}
	}
	return unknown
}
