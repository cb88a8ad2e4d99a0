// Package watch tells which paths of a tree have changed. It trusts inotify
// only as a shortcut: whatever is not watched, for lack of watches or because
// the file system cannot tell, is reported as changed every time and listed
// again. It trusts no name, and follows no link.
//
// A write is reported under the name that was opened, not under the file's
// other hard links, and a write to a mapping only once the file is closed.
package watch

import (
	"slices"
	"sync"
	"time"

	"realm/internal/inotify"

	"golang.org/x/sys/unix"
)

const (
	// After a quiet time, promptReads reads in the background are made at once:
	// enough for every step of an editor's save. In a burst, events then gather
	// for pace between reads.
	promptReads = 16
	pace        = 10 * time.Millisecond
)

// Watcher watches any number of trees through one inotify descriptor. It is
// safe for concurrent use.
type Watcher struct {
	// mu guards the watcher with its trees and cursors, and is held during scans.
	mu sync.Mutex
	// kernel is nil once closed, or if the user has no inotify instance left.
	kernel *kernel
	trees  []*Tree
}

// New returns a watcher that uses limit watches at most, and fewer if the
// user's other watchers leave less of the FairShare.
func New(limit int) *Watcher { return newWatcher(limit, FairShare()) }

func newWatcher(limit, share int) *Watcher {
	w := &Watcher{}
	if limit == 0 {
		return w
	}
	if kernel, err := newKernel(limit, share); err == nil {
		w.kernel = kernel
		go w.follow(kernel)
	}
	return w
}

// follow wakes the readers, and keeps the kernel's queue short, since an
// overflow costs a scan of everything.
func (w *Watcher) follow(kernel *kernel) {
	var p pacer
	for kernel.Await() {
		time.Sleep(p.wait(time.Now()))
		w.mu.Lock()
		if w.kernel != nil {
			w.catchUp(false)
		}
		w.mu.Unlock()
	}
}

// pacer is a token bucket, kept as the time at which it is full again.
type pacer struct{ full time.Time }

// wait takes a token, and returns how long it is until there is one.
func (p *pacer) wait(now time.Time) time.Duration {
	if p.full.Before(now) {
		p.full = now
	}
	p.full = p.full.Add(pace)
	return max(0, p.full.Sub(now)-promptReads*pace)
}

// Poll brings every cursor up to date with what happened before the call. If
// nothing did and everything is watched, that is one read that does not block.
func (w *Watcher) Poll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.catchUp(true)
}

// catchUp reads the events and scans what they made stale. With polled, it also
// scans the folders that have no watch.
func (w *Watcher) catchUp(polled bool) {
	if w.kernel != nil {
		if !w.kernel.Drain(w.handle) {
			w.lostTrack()
		}
		// Another watcher may have given some of the budget back.
		w.kernel.full = false
	}
	for _, t := range w.trees {
		t.scan(polled)
		for _, c := range t.cursors {
			c.notify()
		}
	}
}

// Complete reports whether every folder is watched, apart from those that a
// tree was told to leave unwatched.
func (w *Watcher) Complete() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !slices.ContainsFunc(w.trees, func(t *Tree) bool { return len(t.polled) > 0 })
}

func (w *Watcher) lostTrack() {
	for _, t := range w.trees {
		t.stale["."] = true
		for _, c := range t.cursors {
			c.due = true
		}
	}
}

func (w *Watcher) handle(e inotify.Event) {
	switch wd, mask, name := e.Watch, e.Mask, e.Name; {
	case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
		w.lostTrack()
	case mask&unix.IN_IGNORED != 0:
		w.kernel.forget(wd)
		for _, t := range w.trees {
			delete(t.folders, wd)
		}
	default:
		for _, t := range w.trees {
			if dir, ok := t.folders[wd]; ok && name != "" {
				t.event(dir, name, mask)
			} else if dir == "." {
				t.event(".", ".", mask)
			}
		}
	}
}

// Close ends the watching. Cursors still work, by listing everything again.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kernel != nil {
		w.kernel.close()
		w.kernel = nil
		w.lostTrack()
	}
}
