// Package fdpass passes descriptors over the socket that ttrpc uses. ttrpc has
// no flow control, so content goes through pipes, which have the kernel's; and
// with one socket, a client that dies loses its calls and its pipes at once.
package fdpass

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxFiles is the kernel's limit for one message.
const maxFiles = 253

// Sender is the shim's end of a connection.
type Sender struct {
	*net.UnixConn
	onClose func()

	mu      sync.Mutex
	pending []*os.File
	next    uint64
	closed  bool
}

// NewSender calls onClose once, when the connection ends for any reason.
func NewSender(conn *net.UnixConn, onClose func()) *Sender {
	return &Sender{UnixConn: conn, onClose: sync.OnceFunc(onClose)}
}

// Give takes over files, to go with the next write, and returns the number of
// the first.
func (s *Sender) Give(files []*os.File) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.next
	s.next += uint64(len(files))
	if s.closed {
		closeAll(files)
	} else {
		s.pending = append(s.pending, files...)
	}
	return first
}

func (s *Sender) Read(p []byte) (int, error) {
	n, err := s.UnixConn.Read(p)
	if err != nil {
		s.onClose()
	}
	return n, err
}

// Write must be called by one goroutine at a time.
func (s *Sender) Write(p []byte) (written int, err error) {
	for written < len(p) {
		s.mu.Lock()
		files := s.pending[:min(len(s.pending), maxFiles)]
		s.pending = s.pending[len(files):]
		s.mu.Unlock()
		if len(files) == 0 {
			n, err := s.UnixConn.Write(p[written:])
			return written + n, err
		}
		// A full batch takes one byte, to leave bytes for the next.
		chunk := p[written:]
		if len(files) == maxFiles {
			chunk = chunk[:1]
		}
		fds := make([]int, len(files))
		for i, f := range files {
			fds[i] = int(f.Fd())
		}
		n, _, err := s.WriteMsgUnix(chunk, unix.UnixRights(fds...), nil)
		closeAll(files)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close also closes the files that were never sent.
func (s *Sender) Close() error {
	s.mu.Lock()
	closeAll(s.pending)
	s.pending, s.closed = nil, true
	s.mu.Unlock()
	defer s.onClose()
	return s.UnixConn.Close()
}

// Receiver is a client's end of a connection.
type Receiver struct {
	*net.UnixConn
	oob []byte

	mu      sync.Mutex
	arrived map[uint64]int
	next    uint64
}

// NewReceiver wraps conn.
func NewReceiver(conn *net.UnixConn) *Receiver {
	return &Receiver{UnixConn: conn, oob: make([]byte, unix.CmsgSpace(4*maxFiles)), arrived: map[uint64]int{}}
}

func (r *Receiver) Read(p []byte) (int, error) {
	n, oobn, flags, _, err := r.ReadMsgUnix(p, r.oob)
	if errors.Is(err, io.EOF) {
		return 0, io.EOF
	} else if err != nil {
		return 0, err
	}
	if messages, _ := unix.ParseSocketControlMessage(r.oob[:oobn]); len(messages) > 0 {
		fds, _ := unix.ParseUnixRights(&messages[0])
		r.mu.Lock()
		for _, fd := range fds {
			r.arrived[r.next] = fd
			r.next++
		}
		r.mu.Unlock()
	}
	if flags&unix.MSG_CTRUNC != 0 {
		// Going on would give later calls each other's streams.
		return 0, errors.New("a descriptor was lost: too many open files")
	}
	return n, nil
}

// HungUp reports whether either side has closed the connection.
func (r *Receiver) HungUp() bool { return hungUp(r.UnixConn) }

// HungUp is as for a Receiver.
func (s *Sender) HungUp() bool { return hungUp(s.UnixConn) }

func hungUp(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return true
	}
	events := 0
	err = raw.Control(func(fd uintptr) { events, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0) })
	return err != nil || events > 0
}

// Take returns count files, from the one numbered first. They do not block,
// so deadlines work on them.
func (r *Receiver) Take(first uint64, count int) ([]*os.File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var files []*os.File
	for i := range uint64(count) {
		fd, ok := r.arrived[first+i]
		if !ok || unix.SetNonblock(fd, true) != nil {
			closeAll(files)
			return nil, errors.New("the shim named a descriptor that did not arrive")
		}
		delete(r.arrived, first+i)
		files = append(files, os.NewFile(uintptr(fd), "realm"))
	}
	return files, nil
}

// Close also closes the descriptors that were never taken.
func (r *Receiver) Close() error {
	err := r.UnixConn.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, fd := range r.arrived {
		unix.Close(fd)
	}
	clear(r.arrived)
	return err
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}
