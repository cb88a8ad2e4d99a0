package checkpoint

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs/watch"
)

// maxReadBytes bounds a file that has to be in memory whole: a git index, an
// ignore file, or one side of a patch.
const maxReadBytes = 128 << 20

// Progress hears of slow work.
type Progress func(message string)

// every calls p with what message returns, from when the work has become slow
// until stop.
func (p Progress) every(message func() string) (stop func()) {
	if p == nil {
		return func() {}
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for wait := 500 * time.Millisecond; ; wait = 2 * time.Second {
			select {
			case <-quit:
				return
			case <-time.After(wait):
				p(message())
			}
		}
	}()
	return func() { close(quit); <-done }
}

// readFile takes a path as in a Change, or an absolute one.
func (h *History) readFile(path string) []byte {
	if rel, ok := strings.CutPrefix(path, h.roots.Work.Root()+"/"); ok {
		path = rel
	}
	f, err := h.roots.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, maxReadBytes))
	return data
}

// setFilter starts afresh with other rules, and watches what they let in.
func (h *History) setFilter(c *filter) {
	h.unwatch()
	h.filter, h.current = c, false
	// Only a session without the gate looks often enough for watches to pay.
	if h.begun {
		h.watcher = watch.New(watch.FairShare() / 2)
		h.watched = h.watcher.Add(int(h.root.Fd()), func(dir string) bool { return dir != "." && c.skips(dir) })
		h.cursor = h.watched.Cursor(nil, nil)
	}
}

func (h *History) unwatch() {
	if h.watcher != nil {
		h.watcher.Close()
		h.watched.Remove()
		h.watcher, h.cursor = nil, nil
	}
}

// filterOf returns the filter that a snapshot was taken under. A diff or an undo uses it
// in place of today's, or a command could hide its changes by adding them to .gitignore.
func (h *History) filterOf(r *Record) (*filter, error) {
	data, err := h.store.Read(r.Filter)
	return decodeFilter(h.Policy, data), err
}

// snapshot stores the workspace as it is, up to the next commit. Unless
// thorough, it relies on events and so costs next to nothing if there are none.
func (h *History) snapshot(ctx context.Context, thorough bool, progress Progress) (Hash, error) {
	look := suspect{whole: thorough || !h.current || h.cursor == nil}
	if h.cursor != nil {
		changes := h.cursor.Next()
		for _, path := range changes.Paths {
			look.at(path).written = true
		}
		for _, path := range changes.Trees {
			look.at(path).whole = true
		}
	}
	for path := range h.linked {
		look.at(path)
	}
	if !look.whole && look.below == nil && h.sameMode() {
		return h.seen.Hash, nil
	}
	newLink, err := h.rescan(ctx, look, progress)
	// A file has a new hard link. A write through it has also changed the file's other
	// names, for which inotify sent no event, so scan everything.
	if err == nil && newLink && !look.whole {
		_, err = h.rescan(ctx, suspect{whole: true}, progress)
	}
	if err != nil {
		return Hash{}, err
	}
	return h.seen.Hash, nil
}

// sameMode reports whether the workspace's own folder has the mode that the last scan
// saw. It asks the kernel, since the folder above is not watched.
func (h *History) sameMode() bool {
	var st unix.Stat_t
	return unix.Fstat(int(h.root.Fd()), &st) == nil && st.Mode&0o7777 == h.seen.kid(self).Mode
}

func (h *History) rescan(ctx context.Context, look suspect, progress Progress) (newLink bool, err error) {
	if h.current = false; look.whole {
		clear(h.linked)
	}
	s := &scan{History: h, filter: h.filter}
	seen, err := s.run(ctx, look, progress)
	if err != nil {
		return false, err
	}
	h.filter.fix()
	h.seen, h.current = seen, true
	h.uncached += s.reads.Load()
	return s.newLink, nil
}

// present returns the workspace as it is, under the rules of the snapshot r. It
// stores nothing, so it works on a full disk, and only f can read the tree.
func (h *History) present(ctx context.Context, f *forest, r *Record, progress Progress) (Hash, error) {
	rules, err := h.filterOf(r)
	if err != nil {
		return Hash{}, err
	}
	defer h.rest()
	f.unstored = map[Hash][]byte{}
	seen, err := (&scan{History: h, filter: rules, unstored: f.unstored}).run(ctx, suspect{whole: true}, progress)
	return seen.hash(), err
}

// rest frees the memory of the last scan, unless this session takes a snapshot around
// each call and will need it again.
func (h *History) rest() {
	if !h.begun {
		_ = h.saveSeen()
		h.seen, h.current, h.filter, h.linked = nil, false, nil, map[string]bool{}
	}
}

func (h *History) saveSeen() error {
	if !h.current || h.uncached == 0 {
		return nil
	}
	h.uncached = 0
	return saveCache(h.path("stamps"), h.seen)
}

func (s *scan) run(ctx context.Context, look suspect, progress Progress) (*node, error) {
	root, err := s.roots.Work.OpenRoot()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if s.History.seen == nil {
		s.History.seen = loadCache(s.path("stamps"))
	}
	s.began, s.threads, s.classify = time.Now(), make(chan struct{}, min(runtime.GOMAXPROCS(0), 8)), s.roots.Classifier()
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)
	defer progress.every(func() string { return fmt.Sprintf("reading the workspace: %d files so far", s.seen.Load()) })()
	seen := s.folder(root, "", Entry{Kind: Dir}, s.History.seen, look)
	if err := context.Cause(s.ctx); err != nil {
		return nil, err
	}
	if seen == nil || seen.Kind != Dir {
		return nil, fmt.Errorf("cannot list the workspace: %w", unix.EIO)
	}
	return seen, nil
}
