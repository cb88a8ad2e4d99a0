package lite

import "context"

// Stream is one call. Forget must follow.
type Stream struct {
	conn *Conn
	id   uint32
	// news has a token when unread or end may have changed.
	news   chan struct{}
	unread [][]byte
	end    error
	// closed says that nothing more may be sent. Conn.sending guards it.
	closed bool
}

// Receive reads the next message, or returns io.EOF after the last. One
// goroutine at a time may call it.
func (s *Stream) Receive(ctx context.Context, out Message) error {
	for gone := false; ; {
		s.conn.mu.Lock()
		unread, end := s.unread, s.end
		s.unread = unread[min(1, len(unread)):]
		s.conn.mu.Unlock()
		switch {
		case len(unread) > 0:
			return out.UnmarshalVT(unread[0])
		case end != nil:
			return end
		case gone:
			return s.conn.ended
		}
		select {
		case <-s.news:
		case <-s.conn.gone:
			// What came just before the end still counts.
			gone = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Send passes over a failure, which shows as the call's own.
func (s *Stream) Send(m Message) { s.send(0, m) }

// CloseSend says that nothing more follows. It can be repeated.
func (s *Stream) CloseSend() { s.send(flagClosed|flagNoData, &Envelope{}) }

func (s *Stream) send(flags byte, m Message) {
	frame, err := appendFrame(nil, s.id, typeData, flags, m)
	s.conn.sending.Lock()
	defer s.conn.sending.Unlock()
	if err == nil && !s.closed {
		s.closed = flags&flagClosed != 0
		_ = s.conn.post(frame)
	}
}

// Forget drops whatever else arrives.
func (s *Stream) Forget() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	delete(s.conn.streams, s.id)
}
