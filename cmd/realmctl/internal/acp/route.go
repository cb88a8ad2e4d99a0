package acp

import (
	"bytes"
	"io"
	"sync"

	"realm/cmd/realmctl/internal/jsonrpc"
)

// route leads to one peer of a relay. It remembers what that peer was asked,
// so that each request has one answer and nothing else passes for one.
type route struct {
	*jsonrpc.Conn

	mu      sync.Mutex
	pending map[string]jsonrpc.Reply
	// gone is set once the peer will answer no more.
	gone *jsonrpc.Error
}

func newRoute(w io.Writer) *route {
	return &route{Conn: jsonrpc.NewConn(w), pending: map[string]jsonrpc.Reply{}}
}

// forward sends m, whose answer is to go to reply.
func (r *route) forward(m jsonrpc.Message, reply jsonrpc.Reply) {
	if reply != nil {
		if refusal := r.expect(jsonrpc.Key(m.ID), reply); refusal != nil {
			reply(nil, refusal)
			return
		}
	}
	r.Send(m)
}

func (r *route) expect(key string, reply jsonrpc.Reply) *jsonrpc.Error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.gone != nil:
		return r.gone
	case r.pending[key] != nil:
		return idInUse()
	case len(r.pending) >= maxPending:
		return tooManyPending()
	}
	r.pending[key] = reply
	return nil
}

// takeResponse hands a response from the peer to whoever sent the request.
func (r *route) takeResponse(m jsonrpc.Message) {
	key := jsonrpc.Key(m.ID)
	r.mu.Lock()
	reply := r.pending[key]
	delete(r.pending, key)
	r.mu.Unlock()
	if reply != nil {
		reply(m.Result, m.Error)
	}
}

// abandon answers for a peer that has gone.
func (r *route) abandon(why *jsonrpc.Error) {
	r.mu.Lock()
	pending := r.pending
	r.pending, r.gone = nil, why
	r.mu.Unlock()
	for _, reply := range pending {
		reply(nil, why)
	}
}

const maxUnread = 2 * jsonrpc.MaxLineBytes

// inbox is the agent's stdin. Writing never blocks, or an agent that does not
// read could keep the relay from seeing that the editor has left.
type inbox struct {
	overflow func()

	mu      sync.Mutex
	changed sync.Cond
	unread  bytes.Buffer
	closed  bool
}

func newInbox(overflow func()) *inbox {
	b := &inbox{overflow: overflow}
	b.changed.L = &b.mu
	return b
}

func (b *inbox) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Signal()
	if !b.closed && b.unread.Len()+len(p) > maxUnread {
		b.closed = true
		b.overflow()
	}
	if b.closed {
		return 0, io.ErrClosedPipe
	}
	return b.unread.Write(p)
}

func (b *inbox) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unread.Len() == 0 && !b.closed {
		b.changed.Wait()
	}
	return b.unread.Read(p)
}

func (b *inbox) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.changed.Signal()
}
