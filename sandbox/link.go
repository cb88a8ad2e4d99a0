package sandbox

import (
	"context"
	"errors"
	"sync"

	"realm/sandbox/internal/wire"
)

var errLinkBroken = errors.New("the connection to the supervisor has ended")

// link is the shim's end of the supervisor's socket. No caller blocks on a
// supervisor that has stalled: requests are queued, and replies are awaited
// with a context.
type link struct {
	conn   *wire.Conn
	queue  chan wire.Request
	broken chan struct{}
	close  func()

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan reply
}

type reply struct {
	wire.Reply
	fds []int
}

func newLink(conn *wire.Conn) *link {
	l := &link{conn: conn, queue: make(chan wire.Request, 4096), broken: make(chan struct{}), waiting: map[uint64]chan reply{}}
	l.close = sync.OnceFunc(func() {
		_ = conn.Close()
		close(l.broken)
	})
	go l.read()
	go l.write()
	return l
}

func (l *link) write() {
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

func (l *link) read() {
	defer l.close()
	for {
		var r reply
		var err error
		if r.fds, err = l.conn.Receive(&r.Reply, wire.MaxReply); err != nil {
			return
		}
		l.mu.Lock()
		select {
		case l.waiting[r.ID] <- r:
		default:
			// Its caller gave up, or nobody asked.
			wire.CloseAll(r.fds)
		}
		l.mu.Unlock()
	}
}

// send gives up on a supervisor that is a whole queue behind.
func (l *link) send(request wire.Request) {
	select {
	case l.queue <- request:
	default:
		l.close()
	}
}

// begin sends a request that has replies. The caller must forget the id.
func (l *link) begin(request wire.Request) (uint64, chan reply) {
	replies := l.number(&request)
	l.send(request)
	return request.ID, replies
}

func (l *link) number(request *wire.Request) chan reply {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	request.ID, l.waiting[l.lastID] = l.lastID, make(chan reply, 2)
	return l.waiting[request.ID]
}

// callWith sends descriptors too. They could be closed while a request is
// queued, so it sends at once, and waits for as long as the supervisor lives.
func (l *link) callWith(request wire.Request, fds ...int) (reply, error) {
	replies := l.number(&request)
	defer l.forget(request.ID)
	if err := l.conn.Send(request, fds...); err != nil {
		return reply{}, err
	}
	return l.await(context.Background(), replies)
}

func (l *link) forget(id uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for replies := l.waiting[id]; len(replies) > 0; {
		wire.CloseAll((<-replies).fds)
	}
	delete(l.waiting, id)
}

func (l *link) await(ctx context.Context, replies chan reply) (reply, error) {
	select {
	case r := <-replies:
		return r, nil
	case <-ctx.Done():
		return reply{}, ctx.Err()
	case <-l.broken:
	}
	// A reply that came just before the end still counts.
	select {
	case r := <-replies:
		return r, nil
	default:
		return reply{}, errLinkBroken
	}
}

// call sends a request that has one reply.
func (l *link) call(ctx context.Context, request wire.Request) (reply, error) {
	id, replies := l.begin(request)
	defer l.forget(id)
	return l.await(ctx, replies)
}
