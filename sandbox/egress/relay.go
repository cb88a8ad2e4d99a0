package egress

import (
	"context"
	"errors"
	"io"
	"net"
)

// relay joins c to far until both have finished, and closes both. inspect, if
// set, can veto the client's bytes before far gets any; far may speak meanwhile.
func relay(c *client, far net.Conn, inspect func() error) {
	context.AfterFunc(c.ctx, func() { far.Close() })
	defer c.Close()
	received := make(chan struct{})
	go func() {
		defer close(received)
		if pour(c.Conn, far) != nil {
			c.Close()
		}
	}()
	if inspect != nil && inspect() != nil {
		return
	}
	if len(c.unread) > 0 {
		if _, err := far.Write(c.unread); err != nil {
			return
		}
	}
	// Even if far takes no more, what it has sent is still to be delivered.
	if pour(far, c.Conn) != nil {
		_ = closeWrite(far)
	}
	<-received
}

// splicing bounds the copies that use splice(2). Each holds a pipe of 1 MiB
// even while it waits, and once a user has 64 such (fs.pipe-user-pages-soft),
// the kernel shrinks every new pipe of theirs, in any program.
var splicing = make(chan struct{}, 8)

// pour copies until src ends, and passes the end on. Bulk data stays in the
// kernel when a pipe is free.
func pour(dst, src net.Conn) error {
	const spliceBytes = 16 << 20
	buf := make([]byte, 32<<10)
	for {
		n, err := src.Read(buf)
		if n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return err
			}
		}
		if n == len(buf) && err == nil {
			select {
			case splicing <- struct{}{}:
				_, err = io.CopyN(dst, src, spliceBytes)
				<-splicing
			default:
			}
		}
		if errors.Is(err, io.EOF) {
			return closeWrite(dst)
		} else if err != nil {
			return err
		}
	}
}

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
