package journal

import (
	"time"

	"realm/internal/inotify"

	"golang.org/x/sys/unix"
)

// closeWatcher learns from inotify when a command closes a file that it wrote,
// which the gate does not see. The order of the events also tells when somebody
// else has written since. Its methods need the journal's lock, and allow nil:
// without inotify, ticks find the closed files a little later.
type closeWatcher struct {
	kernel  *inotify.Instance
	watches map[int32]*watch
	// ready has the watches whose writers have all closed.
	ready []*watch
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
		kernel, err := inotify.New()
		if err != nil {
			return
		}
		j.closes = &closeWatcher{kernel: kernel, watches: map[int32]*watch{}}
		j.workers.Go(j.sealClosed)
	}
	path := j.Roots.HostPath(e.Path)
	var st unix.Stat_t
	if e.inode == 0 && unix.Lstat(path, &st) == nil {
		e.inode = st.Ino
	}
	// An inode has one watch, so a second name of it goes without.
	if id, err := j.closes.kernel.Add(path, unix.IN_MODIFY|unix.IN_CLOSE_WRITE|unix.IN_DONT_FOLLOW|unix.IN_MASK_CREATE); err == nil {
		e.watch = &watch{id: id, entry: e, writers: 1}
		j.closes.watches[e.watch.id] = e.watch
	}
}

// sealClosed runs until the watcher is stopped.
func (j *Journal) sealClosed() {
	for w, fruitless := j.closes, 0; w.kernel.Await(); {
		// A command that writes in small pieces would wake this goroutine for each.
		// After some wake-ups that closed no file, let the events gather.
		if fruitless++; fruitless > 8 {
			time.Sleep(time.Millisecond)
		}
		j.mu.Lock()
		for w.drain(); len(w.ready) > 0; {
			closed := w.ready[0]
			if w.ready, fruitless = w.ready[1:], 0; closed.entry.watch == closed && closed.writers <= 0 {
				j.seal(closed.entry, false)
			}
		}
		j.mu.Unlock()
	}
}

func (w *closeWatcher) drain() {
	w.kernel.Drain(func(e inotify.Event) {
		switch on := w.watches[e.Watch]; {
		case on == nil:
		case e.Mask&unix.IN_MODIFY != 0:
			on.strayed = on.strayed || on.writers <= 0
		case e.Mask&unix.IN_CLOSE_WRITE != 0:
			if on.writers--; on.writers == 0 {
				w.ready = append(w.ready, on)
			}
		}
	})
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
		w.kernel.Remove(e.watch.id)
		delete(w.watches, e.watch.id)
		e.watch = nil
	}
}

// stop ends sealClosed. It needs no lock.
func (w *closeWatcher) stop() {
	if w != nil {
		w.kernel.Interrupt()
	}
}

func (w *closeWatcher) close() {
	if w != nil {
		w.kernel.Close()
	}
}
