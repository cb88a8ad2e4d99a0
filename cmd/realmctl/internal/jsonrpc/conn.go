package jsonrpc

import (
	"errors"
	"io"
	"sync"
)

// Reply answers a request, from any goroutine. Only the first call counts.
type Reply func(result any, failure *Error)

// Handler gets the messages one at a time, in order. reply is nil unless the
// message is a request.
type Handler func(m Message, reply Reply)

// Conn is the writing side of a connection. It is safe for concurrent use. A
// failed write is not reported: a peer that has gone shows as the end of Serve.
type Conn struct {
	mu sync.Mutex
	w  io.Writer
}

// NewConn returns a connection that gives w one whole line in each Write.
func NewConn(w io.Writer) *Conn { return &Conn{w: w} }

// Send writes m.
func (c *Conn) Send(m Message) { c.write(m.encode()) }

// Notify sends a notification.
func (c *Conn) Notify(method string, params any) {
	c.Send(Message{Method: method, Params: Encode(params)})
}

func (c *Conn) write(line Raw) { _ = c.WriteLine(line) }

// Serve hands r's messages to handle until r ends, and itself answers those
// that are malformed. It does not wait for replies.
func (c *Conn) Serve(r io.Reader, handle Handler) error {
	for lines := NewReader(r); ; {
		entries, batch, err := lines.next(parseLine)
		c.deliver(entries, batch, handle)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Receive returns r's next message, for a server that takes no batches and
// passes nothing on to a peer. It answers the lines that hold no message.
func (c *Conn) Receive(r *Reader) (Message, error) {
	for {
		entries, _, err := r.next(parseSingle)
		for _, e := range entries {
			if e.fault == nil {
				return e.Message, nil
			}
			c.Send(Message{ID: e.ID, Error: e.fault})
		}
		if err != nil {
			return Message{}, err
		}
	}
}

func (e entry) wantsAnswer() bool { return e.fault != nil || e.Method != "" && e.ID != nil }

func (c *Conn) deliver(entries []entry, batch bool, handle Handler) {
	send := c.write
	if batch {
		send = c.gather(entries)
	}
	for _, e := range entries {
		switch {
		case e.fault != nil:
			replyTo(e.ID, send)(nil, e.fault)
		case e.wantsAnswer():
			handle(e.Message, replyTo(e.ID, send))
		default:
			handle(e.Message, nil)
		}
	}
}

func replyTo(id Raw, send func(Raw)) Reply {
	var once sync.Once
	return func(result any, failure *Error) {
		once.Do(func() {
			m := Message{ID: id, Error: failure}
			if failure == nil {
				m.Result = Encode(result)
			}
			send(m.encode())
		})
	}
}

// gather returns what takes a batch's answers, and writes them as one array
// with the last. Answers that would make the line too long become errors.
func (c *Conn) gather(entries []entry) func(Raw) {
	var (
		mu         sync.Mutex
		answers    []Raw
		owed, size int
	)
	for _, e := range entries {
		if e.wantsAnswer() {
			owed++
		}
	}
	return func(answer Raw) {
		mu.Lock()
		defer mu.Unlock()
		if size += len(answer); size > MaxLineBytes/2 {
			answer = Message{ID: parseMessage(answer).ID, Error: Errorf(InternalError, "the request was served, but its answer does not fit in the batch's")}.encode()
		}
		if answers = append(answers, answer); len(answers) == owed {
			c.write(Encode(answers))
		}
	}
}
