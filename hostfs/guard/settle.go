package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"realm/hostfs/watch"
	"realm/spec"
)

// manner says whether a settling may wait for work under way to finish.
type manner bool

const (
	// strictly is for the moments when a call starts or ends.
	strictly manner = true
	// patiently leaves a checkout or clone that is half done for later: masking
	// its files now would break it.
	patiently manner = false
)

const (
	// pause lets a burst of changes end before the background judges them.
	pause = 30 * time.Millisecond
	// recheck is how often the background looks at what no event would tell it of.
	recheck = time.Second
)

// Follow masks new paths as they appear, until Close. A shell or an agent
// inside makes no further call, and would otherwise see them for good.
func (g *Guard) Follow(failed func(error)) {
	var again <-chan time.Time
	for failing := false; ; {
		began := time.Now()
		err := g.Settle()
		if err != nil && !failing {
			failed(err)
		}
		failing, again = err != nil, nil
		took := time.Since(began)
		g.mu.Lock()
		if failing || len(g.postponed) > 0 || !g.watcher.Complete() {
			again = time.After(max(recheck, 20*took))
		}
		g.mu.Unlock()
		// A scan of what is not watched is no news to the one who asked for it.
		if again != nil {
			select {
			case <-g.done:
				return
			case <-g.wake:
			default:
			}
		}
		select {
		case <-g.done:
			return
		case <-g.wake:
		case <-again:
		}
		time.Sleep(max(pause, took))
	}
}

// changes is what one settling has to judge.
type changes struct {
	paths map[string]bool
	// trees are the folders below which anything may have changed.
	trees  []string
	closed map[string]error
}

func (g *Guard) gather() (c changes, some bool) {
	g.watcher.Poll()
	for _, t := range g.trees {
		news := t.cursor.Take()
		if news.Empty() {
			continue
		}
		if !some {
			c, some = changes{paths: map[string]bool{}, closed: map[string]error{}}, true
		}
		for _, rel := range slices.Concat(news.Paths, news.Found) {
			c.paths[t.path(rel)] = true
		}
		for _, rel := range news.Trees {
			c.trees = append(c.trees, t.path(rel))
		}
		for rel, err := range news.Closed {
			c.closed[t.path(rel)] = err
		}
	}
	if len(g.postponed) > 0 {
		if !some {
			c, some = changes{paths: map[string]bool{}}, true
		}
		maps.Copy(c.paths, g.postponed)
		clear(g.postponed)
	}
	return c, some
}

// settle judges what has changed, and applies the masks. The caller holds mu.
func (g *Guard) settle(how manner) error {
	if g.closed {
		return nil
	}
	if c, some := g.gather(); some {
		g.failure, g.unswept = nil, true
		g.judge(c, how)
	}
	if g.container == nil {
		return g.failure
	}
	var excludes *string
	if g.excludesStale {
		if now := g.excludes(); now != g.excluded {
			excludes = &now
		}
	}
	if err := g.container.Apply(g.queue.masks, excludes); err != nil {
		return fmt.Errorf("cannot keep credentials and protected paths masked: %w", err)
	}
	if g.queue, g.excludesStale = (batch{}), false; excludes != nil {
		g.excluded = *excludes
	}
	return g.failure
}

func (g *Guard) judge(c changes, how manner) {
	if g.starting {
		how = strictly
		g.recall(c.paths)
		for _, t := range g.trees[1:] {
			c.paths[t.Source] = true
		}
	}
	for path := range g.oddNames {
		if slices.ContainsFunc(c.trees, func(top string) bool { return spec.Within(path, top) }) {
			c.paths[path] = true
		}
	}
	clear(g.indexChecked)
	clear(g.shut)
	for path, err := range c.closed {
		g.judgeClosed(path, err, how)
	}
	// Sorted, so that a folder is judged before what it holds.
	paths := slices.Sorted(maps.Keys(c.paths))
	// The repositories first: their indexes decide about credentials.
	for _, path := range paths {
		g.discover(path, how)
	}
	for _, path := range paths {
		f, err := g.stat(path)
		if g.failed(path, err) {
			continue
		}
		g.judgeCredential(path, f, how)
		g.judgeProtection(path, f)
	}
	g.hideOtherNames()
	g.review(c.paths)
	if g.starting {
		g.rememberGit()
	}
	g.starting = false
}

// failed reports whether err is one, and unless it only says that path has
// gone, sees to it that path is judged again.
func (g *Guard) failed(path string, err error) bool {
	if err == nil || watch.Gone(err) {
		return err != nil
	}
	// A folder that denies access is judged as closed.
	if g.postponed[path] = true; !errors.Is(err, fs.ErrPermission) {
		g.failure = fmt.Errorf("cannot examine %q: %w", g.shown(path), err)
	}
	return true
}

// judgeClosed deals with a folder that cannot be searched for credentials. Its
// owner could open it from inside, so it is hidden whole.
func (g *Guard) judgeClosed(path string, cause error, how manner) {
	f, err := g.stat(path)
	switch {
	case g.treeOf(path) == nil || err != nil:
	case !errors.Is(cause, fs.ErrPermission) || path == g.options.Root:
		g.failure = fmt.Errorf("cannot list %q: %w", g.shown(path), cause)
	case g.hidden[path].id == f.id:
	case g.byWorkload(path):
		g.shut[path] = f
	case how == strictly:
		g.hide(path, f, ruleClosed)
	}
}

// byWorkload reports whether a change to path that is seen now counts as the workload's.
func (g *Guard) byWorkload(path string) bool { return g.calls > 0 && !g.starting && g.writable(path) }

// maxUnlocks bounds the rounds of opening closed folders within closed folders.
const maxUnlocks = 16

// finish ends a call. The caller holds mu, and the call still counts.
func (g *Guard) finish() error {
	err := g.settle(strictly)
	for round := 0; len(g.shut) > 0; round++ {
		for path, f := range g.shut {
			if round < maxUnlocks && g.unlock(path, 0o500) {
				g.notify(KindProtected, "", "the folder %q was made readable again, so that it can be checked", g.shown(path))
			} else {
				g.hide(path, f, ruleClosed)
			}
		}
		clear(g.shut)
		err = g.settle(strictly)
	}
	if !g.unswept || g.closed {
		return err
	}
	g.announceOwn()
	g.explainGit()
	if g.sweep() {
		// The sweep's own changes must not pass for the user's.
		err = g.settle(strictly)
	}
	g.unswept = g.failure != nil
	return errors.Join(err, g.failure)
}

// ancestors yields path and the folders that lead to it, up to its tree's top.
func (g *Guard) ancestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for ; g.treeOf(path) != nil && yield(path); path = filepath.Dir(path) {
		}
	}
}
