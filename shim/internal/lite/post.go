package lite

import (
	"errors"
	"syscall"
)

// post sends frames after all that came before. It never waits for room in the socket:
// a shim that has been stopped reads nothing, and its callers must be able to give up.
// The caller holds sending.
func (c *Conn) post(frames []byte) error {
	c.posts.Add(1)
	if len(c.backlog) == 0 {
		n, err := c.writeWhatFits(frames)
		if frames = frames[n:]; err != nil || len(frames) == 0 {
			return err
		}
		go c.drain(frames)
	}
	c.backlog = append(c.backlog, frames)
	return nil
}

func (c *Conn) writeWhatFits(p []byte) (n int, err error) {
	raw, err := c.conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) { n, err = syscall.SendmsgN(int(fd), p, nil, nil, syscall.MSG_NOSIGNAL) })
	if errors.Is(err, syscall.EAGAIN) {
		return 0, nil
	}
	return n, errors.Join(closed, err)
}

// drain writes the backlog, which begins with next, until it is empty.
func (c *Conn) drain(next []byte) {
	for next != nil {
		if _, err := c.conn.Write(next); err != nil {
			// Half a frame may have gone, so nothing can follow it.
			c.Close()
		}
		c.sending.Lock()
		c.backlog[0], next = nil, nil
		if c.backlog = c.backlog[1:]; len(c.backlog) > 0 {
			next = c.backlog[0]
		}
		c.sending.Unlock()
	}
}
