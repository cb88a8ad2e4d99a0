// Package watch tells which paths of a tree have changed. It trusts inotify
// only as a shortcut: whatever is not watched, for lack of watches or because
// the file system cannot tell, is reported as changed every time and listed
// again. It trusts no name, and follows no link.
//
// A write is reported under the name that was opened, not under the file's
// other hard links, and a write to a mapping only once the file is closed.
package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO |
		unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_ONLYDIR
	// pace lets events gather between reads in the background.
	pace = 20 * time.Millisecond
	// maxReads of the buffer hold more than the kernel's default queue. A
	// writer that keeps ahead of them must not hold up the reader for ever.
	maxReads = 128
)

// Watcher watches any number of trees through one inotify descriptor. It is
// safe for concurrent use.
type Watcher struct {
	// mu guards the watcher with its trees and cursors, and is held during scans.
	mu sync.Mutex
	// file is nil, and fd -1, if the user has no inotify instance left.
	file   *os.File
	fd     int
	buffer []byte
	trees  []*Tree

	// adding guards watches among the threads of a scan.
	adding sync.Mutex
	// watches has more than one place for a folder that lies in two trees.
	watches map[int32][]place
	limit   int
}

type place struct {
	tree *Tree
	path string
}

// FairShare returns half the user's inotify watches: their editor needs some too.
func FairShare() int {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	if n, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return n / 2
	}
	return 4096
}

// New returns a watcher that uses about limit watches at most.
func New(limit int) *Watcher {
	w := &Watcher{fd: -1, limit: limit, watches: map[int32][]place{}, buffer: make([]byte, 64<<10)}
	if limit == 0 {
		return w
	}
	if fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err == nil {
		w.fd, w.file = fd, os.NewFile(uintptr(fd), "inotify")
		go w.follow()
	}
	return w
}

// follow keeps the kernel's queue short, since an overflow costs a scan of everything.
func (w *Watcher) follow() {
	conn, err := w.file.SyscallConn()
	for err == nil {
		err = conn.Read(func(fd uintptr) bool {
			// TIOCINQ is FIONREAD.
			n, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
			return n > 0
		})
		time.Sleep(pace)
		w.mu.Lock()
		w.read()
		for _, t := range w.trees {
			t.scan()
		}
		w.mu.Unlock()
	}
}

// Poll brings every cursor up to date with what happened before the call. If
// nothing did and everything is watched, that is one read that does not block.
func (w *Watcher) Poll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.read()
	for _, t := range w.trees {
		for path := range t.unwatched {
			t.stale[path] = true
		}
		clear(t.unwatched)
		t.scan()
	}
}

// Complete reports whether every folder is watched.
func (w *Watcher) Complete() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !slices.ContainsFunc(w.trees, func(t *Tree) bool { return len(t.unwatched) > 0 })
}

func (w *Watcher) read() {
	if w.fd < 0 {
		return
	}
	for range maxReads {
		n, err := unix.Read(w.fd, w.buffer)
		if errors.Is(err, unix.EAGAIN) {
			return
		} else if err != nil {
			break
		}
		for rest := w.buffer[:n]; len(rest) > 0; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			w.handle(int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), string(name))
			rest = rest[end:]
		}
	}
	w.lostTrack()
}

func (w *Watcher) lostTrack() {
	for _, t := range w.trees {
		t.stale["."] = true
	}
}

func (w *Watcher) handle(wd int32, mask uint32, name string) {
	switch {
	case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
		w.lostTrack()
	case mask&unix.IN_IGNORED != 0:
		delete(w.watches, wd)
	default:
		for _, p := range w.watches[wd] {
			if name != "" {
				p.tree.event(Join(p.path, name), mask)
			} else if p.path == "." {
				p.tree.event(".", mask)
			}
		}
	}
}

// watch reports whether the folder is now watched. For one that was moved the
// kernel returns the old watch, which so learns its new path.
func (w *Watcher) watch(at place, fd int) bool {
	if w.fd < 0 {
		return false
	}
	wd, err := unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(fd), events)
	if err != nil {
		return false
	}
	w.adding.Lock()
	defer w.adding.Unlock()
	places, known := w.watches[int32(wd)]
	if !known && len(w.watches) >= w.limit {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(wd))
		return false
	}
	w.watches[int32(wd)] = append(slices.DeleteFunc(places, func(p place) bool { return p.tree == at.tree }), at)
	return true
}

// Close ends the watching. Cursors still work, by listing everything again.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fd >= 0 {
		abandon(w.fd, w.file)
		w.fd = -1
		w.lostTrack()
	}
}

// abandon leaves the last close of an inotify descriptor to the kernel. That
// close waits out a grace period of some 20 ms, and a process cannot exit until
// it has. So the descriptor is sent to a socket along with the socket itself,
// which makes garbage that a kernel thread collects.
func abandon(fd int, file *os.File) {
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
		defer unix.Close(pair[0])
		defer unix.Close(pair[1])
		_ = unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(fd, pair[1]), nil, 0)
	}
	file.Close()
}
