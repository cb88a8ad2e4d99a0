package checkpoint

import (
	"context"
	"fmt"
	"io"
	"runtime"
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

func (h *History) readFile(path string) []byte {
	p, err := h.workspace.At(path)
	if err != nil {
		return nil
	}
	defer p.Close()
	f, err := p.Open()
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, maxReadBytes))
	return data
}

// setCover starts afresh with other rules, and watches what they cover.
func (h *History) setCover(c *cover) {
	h.unwatch()
	h.cover, h.current = c, false
	// An undo or a diff after the session's end looks only once or twice.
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

// inheritCover goes on with the rules of the last checkpoint. What its session
// did to .gitignore must not hide from a diff or an undo what else it did.
func (h *History) inheritCover() error {
	c := newCover(h.Policy, h.readFile)
	if len(h.records) > 0 {
		data, err := h.store.Read(h.last().Cover)
		if err != nil {
			return err
		}
		c = decodeCover(h.Policy, data)
	}
	h.setCover(c)
	return nil
}

// snapshot stores the workspace as it is, up to the next commit. Unless
// thorough, it relies on events and so costs next to nothing if there are none.
func (h *History) snapshot(ctx context.Context, thorough bool, progress Progress) (Hash, error) {
	if h.cover == nil {
		if err := h.inheritCover(); err != nil {
			return Hash{}, err
		}
	}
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
	newLink, err := h.scan(ctx, look, progress)
	// Its other names had no event.
	if err == nil && newLink && !look.whole {
		_, err = h.scan(ctx, suspect{whole: true}, progress)
	}
	if err != nil {
		return Hash{}, err
	}
	return h.seen.Hash, nil
}

// sameMode asks the workspace's own folder, which has no watched parent to tell of it.
func (h *History) sameMode() bool {
	var st unix.Stat_t
	return unix.Fstat(int(h.root.Fd()), &st) == nil && st.Mode&0o7777 == h.seen.kid(self).Mode
}

func (h *History) scan(ctx context.Context, look suspect, progress Progress) (newLink bool, err error) {
	h.current = false
	root, err := h.workspace.OpenRoot()
	if err != nil {
		return false, err
	}
	defer root.Close()
	if look.whole {
		clear(h.linked)
	}
	s := &scan{History: h, began: time.Now(), threads: make(chan struct{}, min(runtime.GOMAXPROCS(0), 8))}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)
	defer progress.every(func() string { return fmt.Sprintf("taking a checkpoint: %d files so far", s.seen.Load()) })()
	seen := s.folder(root, "", Entry{Kind: Dir}, h.seen, look)
	if err := context.Cause(s.ctx); err != nil {
		return false, err
	}
	if seen == nil || seen.Kind != Dir {
		return false, fmt.Errorf("cannot list the workspace: %w", unix.EIO)
	}
	h.cover.fix()
	h.seen, h.current = seen, true
	h.uncached += s.reads.Load()
	return s.newLink, nil
}
