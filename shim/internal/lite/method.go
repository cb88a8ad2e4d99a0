package lite

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// Method is one of the service's. Unary, Many and Duplex make one.
type Method struct {
	// serve returns no message if it has sent its own.
	serve  func(context.Context, *Call) (Message, error)
	duplex bool
}

// pointer is a Message that points to a T.
type pointer[T any] interface {
	*T
	Message
}

func withRequest[T any, In pointer[T]](serve func(context.Context, In, *Call) (Message, error)) Method {
	return Method{serve: func(ctx context.Context, c *Call) (Message, error) {
		in := In(new(T))
		if err := decode(c.request, in); err != nil {
			return nil, err
		}
		return serve(ctx, in, c)
	}}
}

// Unary makes a method that has one answer.
func Unary[T any, In pointer[T], Out Message](handle func(context.Context, In) Out) Method {
	return withRequest(func(ctx context.Context, in In, _ *Call) (Message, error) { return handle(ctx, in), nil })
}

// Many makes a method that has many answers.
func Many[T any, In pointer[T]](handle func(context.Context, In, *Call) error) Method {
	return withRequest(func(ctx context.Context, in In, c *Call) (Message, error) { return nil, handle(ctx, in, c) })
}

// Duplex makes a method in which both sides send many messages.
func Duplex(handle func(context.Context, *Call) error) Method {
	return Method{duplex: true, serve: func(ctx context.Context, c *Call) (Message, error) { return nil, handle(ctx, c) }}
}

// Call is the shim's side of a call that has many messages.
type Call struct {
	server  *server
	id      uint32
	request []byte
	// inputs is nil unless the method is a Duplex. It is closed when the client has closed its side.
	inputs chan []byte
	// closed belongs to the goroutine that reads the connection.
	closed bool
	done   <-chan struct{}
}

// Receive reads the client's next message, or returns io.EOF after the last. The whole
// connection waits for a Duplex that falls maxInputs messages behind.
func (c *Call) Receive(ctx context.Context, in Message) error {
	select {
	case body, ok := <-c.inputs:
		if !ok {
			return io.EOF
		}
		return decode(body, in)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Send waits for room in the socket. It is safe for concurrent use.
func (c *Call) Send(out Message) error { return c.server.send(c.id, typeData, 0, out) }

var errMalformed = errors.New("the message is malformed")

func decode(body []byte, in Message) error {
	if err := in.UnmarshalVT(body); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}

// Text makes any bytes fit for a message's string. The library refuses a message with one that is not UTF-8.
func Text(s string) string { return text(s) }
