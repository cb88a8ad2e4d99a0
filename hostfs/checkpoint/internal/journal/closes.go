package journal

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// closeWatcher learns from inotify when a command closes a file that it wrote,
// which the gate does not see. The order of the events also tells when somebody
// else has written since. Its methods need the journal's lock, and allow nil:
// without inotify, ticks find the closed files a little later.
type closeWatcher struct {
	file    *os.File
	fd      int
	watches map[int32]*watch
	// ready has the watches whose writers have all closed.
	ready  []*watch
	buffer [4096]byte
}

type watch struct {
	id    int32
	entry *entry
	// writers counts the step's own opens, less the closes.
	writers int
	strayed bool
}

func (j *Journal) watchClose(e *entry) {
	if !e.open || j.closing() {
		return
	}
	if j.closes == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return
		}
		j.closes = &closeWatcher{file: os.NewFile(uintptr(fd), "inotify"), fd: fd, watches: map[int32]*watch{}}
		j.workers.Go(j.sealClosed)
	}
	path := j.Roots.HostPath(e.Path)
	var st unix.Stat_t
	if e.inode == 0 && unix.Lstat(path, &st) == nil {
		e.inode = st.Ino
	}
	// An inode has one watch, so a second name of it goes without.
	if id, err := unix.InotifyAddWatch(j.closes.fd, path, unix.IN_MODIFY|unix.IN_CLOSE_WRITE|unix.IN_DONT_FOLLOW|unix.IN_MASK_CREATE); err == nil {
		e.watch = &watch{id: int32(id), entry: e, writers: 1}
		j.closes.watches[e.watch.id] = e.watch
	}
}

// sealClosed runs until the watcher is stopped.
func (j *Journal) sealClosed() {
	w, fruitless := j.closes, 0
	conn, err := w.file.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Read(func(uintptr) (finished bool) {
		// A command that writes in small pieces would wake us for each.
		if fruitless++; fruitless > 8 {
			time.Sleep(time.Millisecond)
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		for w.drain(); len(w.ready) > 0; {
			closed := w.ready[0]
			if w.ready, fruitless = w.ready[1:], 0; closed.entry.watch == closed && closed.writers <= 0 {
				j.seal(closed.entry, false)
			}
		}
		return j.closing()
	})
}

func (w *closeWatcher) drain() {
	for {
		n, _ := unix.Read(w.fd, w.buffer[:])
		if n <= 0 {
			return
		}
		// The events of a file have no name.
		for events := w.buffer[:n]; len(events) >= unix.SizeofInotifyEvent; events = events[unix.SizeofInotifyEvent:] {
			mask, on := binary.NativeEndian.Uint32(events[4:]), w.watches[int32(binary.NativeEndian.Uint32(events))]
			switch {
			case on == nil:
			case mask&unix.IN_MODIFY != 0:
				on.strayed = on.strayed || on.writers <= 0
			case mask&unix.IN_CLOSE_WRITE != 0:
				if on.writers--; on.writers == 0 {
					w.ready = append(w.ready, on)
				}
			}
		}
	}
}

// closed reports whether the step is known to have closed e's file.
func (w *closeWatcher) closed(e *entry) bool {
	if e.watch == nil {
		return false
	}
	w.drain()
	return e.watch.writers <= 0
}

// strayed reports whether e's file was written after the step had closed it.
func (w *closeWatcher) strayed(e *entry) bool { return w.closed(e) && e.watch.strayed }

func (w *closeWatcher) remove(e *entry) {
	if e.watch != nil {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(e.watch.id))
		delete(w.watches, e.watch.id)
		e.watch = nil
	}
}

// stop wakes sealClosed for the last time. It needs no lock.
func (w *closeWatcher) stop() {
	if w != nil {
		_ = w.file.SetReadDeadline(time.Unix(1, 0))
	}
}

// close does not wait for the kernel, which takes some milliseconds to free the watches.
func (w *closeWatcher) close() {
	if w != nil {
		go w.file.Close()
	}
}
