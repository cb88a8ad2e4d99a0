// Package inotify is one inotify instance: its watches, its events, and a way
// to wait for them. It knows single files and folders; hostfs/watch builds the
// watching of a whole tree on it.
package inotify

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	bufferBytes = 64 << 10
	// maxReads of the buffer hold more than the kernel's default queue. A
	// writer that keeps ahead of them must not hold up the reader for ever.
	maxReads = 128
)

// Instance needs its user's lock around every method but Await and Interrupt.
type Instance struct {
	fd int
	// bell is an epoll instance that becomes readable once for each Await.
	// Were fd itself in Go's poller, each event of a burst would wake a thread.
	bell   *os.File
	buffer []byte
	// closed keeps a late call from using a number that may be another file's by now.
	closed bool
}

// Event is something that happened to what a watch is on.
type Event struct {
	Watch int32
	Mask  uint32
	// Name is that of a folder's entry, or empty. Its bytes are reused, so it must be copied to be kept.
	Name string
}

// New fails if the user has no instance left.
func New() (*Instance, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	bell, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err == nil {
		err = errors.Join(unix.SetNonblock(bell, true), unix.EpollCtl(bell, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	}
	if err != nil {
		unix.Close(bell)
		unix.Close(fd)
		return nil, err
	}
	return &Instance{fd: fd, bell: os.NewFile(uintptr(bell), "inotify"), buffer: make([]byte, bufferBytes)}, nil
}

// FD names the instance under /proc/self/fdinfo, where the kernel lists its watches.
func (in *Instance) FD() int { return in.fd }

// Add watches path. For a file that has a watch already, under any name, it returns that one.
func (in *Instance) Add(path string, mask uint32) (watch int32, err error) {
	n, err := unix.InotifyAddWatch(in.fd, path, mask)
	return int32(n), err
}

// Remove ends a watch, which the kernel may have ended already. That is itself an event.
func (in *Instance) Remove(watch int32) {
	if !in.closed {
		_, _ = unix.InotifyRmWatch(in.fd, uint32(watch))
	}
}

// Drain calls hear with each waiting event, and does not block. It reports
// whether it has emptied the queue.
func (in *Instance) Drain(hear func(Event)) (emptied bool) {
	for i := 0; i < maxReads && !in.closed; i++ {
		n, err := unix.Read(in.fd, in.buffer)
		if err != nil {
			return errors.Is(err, unix.EAGAIN)
		}
		for rest := in.buffer[:n]; len(rest) > 0; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			hear(Event{int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), unsafe.String(unsafe.SliceData(name), len(name))})
			rest = rest[end:]
		}
	}
	return false
}

// Await returns when there is an event, or with false after Interrupt or Close.
func (in *Instance) Await() bool {
	conn, err := in.bell.SyscallConn()
	armed := false
	return err == nil && conn.Read(func(bell uintptr) bool {
		// Closing the bell waits for this function, so fd is still open.
		if !armed {
			armed = unix.EpollCtl(int(bell), unix.EPOLL_CTL_MOD, in.fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}) == nil
		}
		var rung [1]unix.EpollEvent
		n, _ := unix.EpollWait(int(bell), rung[:], 0)
		return n > 0
	}) == nil
}

// Interrupt ends Await for good. The watches stay, and Drain still works.
func (in *Instance) Interrupt() { _ = in.bell.SetReadDeadline(time.Unix(1, 0)) }

// Close leaves the last close of the descriptor to the kernel. That close waits
// out a grace period of some 20 ms, and a process cannot exit until it has. So
// the descriptor is sent to a socket along with the socket itself, which makes
// garbage that a kernel thread collects.
func (in *Instance) Close() {
	if in.closed {
		return
	}
	in.closed = true
	in.bell.Close()
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
		defer unix.Close(pair[0])
		defer unix.Close(pair[1])
		_ = unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(in.fd, pair[1]), nil, 0)
	}
	unix.Close(in.fd)
}
