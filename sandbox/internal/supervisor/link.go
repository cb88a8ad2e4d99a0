package supervisor

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrBroken is the answer to every request once the connection has ended.
var ErrBroken = errors.New("the connection to the supervisor has ended")

// maxBacklog is how many requests a supervisor may be behind before it is given up.
const maxBacklog = 4096

// Link is the shim's end of a socket to the supervisor. No caller blocks on a
// supervisor that has stalled: requests are queued, and replies are awaited
// with a context.
type Link struct {
	conn   *net.UnixConn
	raw    syscall.RawConn
	broken chan struct{}
	close  func()

	// sending guards backlog, which holds what the socket had no room for. While
	// it is not empty, a goroutine is writing it.
	sending sync.Mutex
	backlog [][]byte

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan Reply
}

// NewLink takes over f, a unix stream socket.
func NewLink(f *os.File) (*Link, error) {
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	l := &Link{broken: make(chan struct{}), waiting: map[uint64]chan Reply{}}
	if l.conn, _ = conn.(*net.UnixConn); l.conn == nil {
		return nil, errors.Join(errors.New("not a unix socket"), conn.Close())
	}
	if l.raw, err = l.conn.SyscallConn(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	l.close = sync.OnceFunc(func() {
		_ = conn.Close()
		close(l.broken)
	})
	go l.read()
	return l, nil
}

// Close ends the connection. It can be repeated.
func (l *Link) Close() { l.close() }

// Broken is closed when the connection has ended.
func (l *Link) Broken() <-chan struct{} { return l.broken }

func (l *Link) read() {
	defer l.close()
	frame, oob := make([]byte, replyBytes), make([]byte, unix.CmsgSpace(4*maxFiles))
	for {
		n, oobn, _, _, err := l.conn.ReadMsgUnix(frame, oob)
		if err != nil {
			return
		}
		var fds []int
		if messages, _ := unix.ParseSocketControlMessage(oob[:oobn]); len(messages) > 0 {
			fds, _ = unix.ParseUnixRights(&messages[0])
		}
		if _, err := io.ReadFull(l.conn, frame[n:]); err != nil {
			CloseAll(fds)
			return
		}
		r := decodeReply(frame)
		r.FDs = fds
		l.mu.Lock()
		select {
		case l.waiting[r.ID] <- r:
		default:
			// The request was forgotten, or this reply was never asked for.
			CloseAll(fds)
		}
		l.mu.Unlock()
	}
}

// Send sends a request, or queues it if the socket is full. The caller keeps its descriptors.
// Descriptors cannot be queued, and the link closes if they cannot be sent at once. So pass them
// only when the supervisor has answered every earlier request.
func (l *Link) Send(request Request, fds ...int) {
	frame := request.encode()
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	l.sending.Lock()
	defer l.sending.Unlock()
	var n int
	if len(l.backlog) == 0 {
		// An error is ignored here: the frame is then queued, and catchUp meets the error again.
		_ = l.raw.Control(func(fd uintptr) { n, _ = unix.SendmsgN(int(fd), frame, rights, nil, unix.MSG_NOSIGNAL) })
	}
	switch {
	case n == len(frame):
	case n <= 0 && len(fds) > 0, len(l.backlog) == maxBacklog:
		l.close()
	default:
		if l.backlog = append(l.backlog, frame[max(n, 0):]); len(l.backlog) == 1 {
			go l.catchUp(l.backlog[0])
		}
	}
}

func (l *Link) catchUp(frame []byte) {
	for frame != nil {
		if _, err := l.conn.Write(frame); err != nil {
			l.close()
			return
		}
		l.sending.Lock()
		if l.backlog, frame = l.backlog[1:], nil; len(l.backlog) > 0 {
			frame = l.backlog[0]
		} else {
			l.backlog = nil
		}
		l.sending.Unlock()
	}
}

// Begin sends a request that has replies. The caller must Forget the id.
func (l *Link) Begin(request Request, fds ...int) (uint64, chan Reply) {
	replies := make(chan Reply, 2)
	l.mu.Lock()
	l.lastID++
	request.ID, l.waiting[l.lastID] = l.lastID, replies
	l.mu.Unlock()
	l.Send(request, fds...)
	return request.ID, replies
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
func (l *Link) Await(ctx context.Context, replies chan Reply) (Reply, error) {
	select {
	case r := <-replies:
		return r, nil
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	case <-l.broken:
	}
	// A reply that came just before the end still counts.
	select {
	case r := <-replies:
		return r, nil
	default:
		return Reply{}, ErrBroken
	}
}

// Call sends a request that has one reply.
func (l *Link) Call(ctx context.Context, request Request, fds ...int) (Reply, error) {
	id, replies := l.Begin(request, fds...)
	defer l.Forget(id)
	return l.Await(ctx, replies)
}
