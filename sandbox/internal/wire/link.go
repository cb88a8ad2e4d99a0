package wire

import (
	"context"
	"errors"
	"sync"
)

// ErrBroken is the answer to every request once the connection has ended.
var ErrBroken = errors.New("the connection to the supervisor has ended")

// Link is the shim's end of the supervisor's socket. No caller blocks on a
// supervisor that has stalled: requests are queued, and replies are awaited
// with a context.
type Link struct {
	conn   *Conn
	queue  chan Request
	broken chan struct{}
	close  func()

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan Answer
}

// Answer is a Reply with the descriptors that came with it, which are the taker's to close.
type Answer struct {
	Reply
	FDs []int
}

// NewLink takes over conn.
func NewLink(conn *Conn) *Link {
	l := &Link{conn: conn, queue: make(chan Request, 4096), broken: make(chan struct{}), waiting: map[uint64]chan Answer{}}
	l.close = sync.OnceFunc(func() {
		_ = conn.Close()
		close(l.broken)
	})
	go l.read()
	go l.write()
	return l
}

// Close ends the connection. It can be repeated.
func (l *Link) Close() { l.close() }

// Broken is closed when the connection has ended.
func (l *Link) Broken() <-chan struct{} { return l.broken }

func (l *Link) write() {
	defer l.close()
	for {
		select {
		case request := <-l.queue:
			if l.conn.Send(request) != nil {
				return
			}
		case <-l.broken:
			return
		}
	}
}

func (l *Link) read() {
	defer l.close()
	for {
		var r Answer
		var err error
		if r.FDs, err = l.conn.Receive(&r.Reply, MaxReply); err != nil {
			return
		}
		l.mu.Lock()
		select {
		case l.waiting[r.ID] <- r:
		default:
			// Its caller gave up, or nobody asked.
			CloseAll(r.FDs)
		}
		l.mu.Unlock()
	}
}

// Send gives up on a supervisor that is a whole queue behind.
func (l *Link) Send(request Request) {
	select {
	case l.queue <- request:
	default:
		l.close()
	}
}

// Begin sends a request that has replies. The caller must forget the id.
func (l *Link) Begin(request Request) (uint64, chan Answer) {
	replies := l.number(&request)
	l.Send(request)
	return request.ID, replies
}

func (l *Link) number(request *Request) chan Answer {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	request.ID, l.waiting[l.lastID] = l.lastID, make(chan Answer, 2)
	return l.waiting[request.ID]
}

// CallWith sends descriptors too. They could be closed while a request is
// queued, so it sends at once, and waits for as long as the supervisor lives.
func (l *Link) CallWith(request Request, fds ...int) (Answer, error) {
	replies := l.number(&request)
	defer l.Forget(request.ID)
	if err := l.conn.Send(request, fds...); err != nil {
		return Answer{}, err
	}
	return l.Await(context.Background(), replies)
}

// Forget drops the replies to a request, those still to come too.
func (l *Link) Forget(id uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for replies := l.waiting[id]; len(replies) > 0; {
		CloseAll((<-replies).FDs)
	}
	delete(l.waiting, id)
}

// Await returns the next of the replies.
func (l *Link) Await(ctx context.Context, replies chan Answer) (Answer, error) {
	select {
	case r := <-replies:
		return r, nil
	case <-ctx.Done():
		return Answer{}, ctx.Err()
	case <-l.broken:
	}
	// A reply that came just before the end still counts.
	select {
	case r := <-replies:
		return r, nil
	default:
		return Answer{}, ErrBroken
	}
}

// Call sends a request that has one reply.
func (l *Link) Call(ctx context.Context, request Request) (Answer, error) {
	id, replies := l.Begin(request)
	defer l.Forget(id)
	return l.Await(ctx, replies)
}
