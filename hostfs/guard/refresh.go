package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/watch"
)

// urgency says whether a refresh may leave something for a later one.
type urgency int

const (
	// now is for the moment before a command starts, when every credential must have its
	// mask.
	now urgency = iota
	// afterGit puts off the files of a checkout that is half done. Until git has written its
	// index, a committed test key looks like a new secret, and would be hidden for the rest
	// of the session.
	afterGit
)

// recheck is how often Follow refreshes unasked while events are not enough: a folder
// has no watch, a path was put off, or the last refresh failed.
const recheck = time.Second

// Follow masks new credentials as they appear, until Close. Each call begins with a
// refresh, but a shell or an agent inside is one long call, and could otherwise read
// what the user saves meanwhile. failed hears when refreshes begin to fail.
func (g *Guard) Follow(failed func(error)) {
	for failing := false; ; {
		began := time.Now()
		err := g.Refresh()
		if err != nil && !failing {
			failed(err)
		}
		failing = err != nil
		took := time.Since(began)
		var again <-chan time.Time
		g.mu.Lock()
		complete := g.watcher.Complete()
		if failing || len(g.postponed) > 0 || !complete {
			again = time.After(max(recheck, 20*took))
		}
		g.mu.Unlock()
		// Drop the wake-up that our own rescan of unwatched folders caused, or we would loop.
		if !complete {
			select {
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
		// Resting for as long as the last refresh took keeps a burst from taking a whole core.
		time.Sleep(took - time.Since(began.Add(took)))
	}
}

// changes is what one refresh has to judge.
type changes struct {
	paths map[string]bool
	// trees are the folders below which anything may have changed.
	trees  []string
	closed map[string]error
}

func (g *Guard) gather() (c changes, some bool) {
	g.watcher.Poll()
	c.paths = g.postponed
	for _, t := range g.trees() {
		news := t.cursor.Take()
		for _, rel := range slices.Concat(news.Paths, news.Found) {
			c.paths[t.path(rel)] = true
		}
		for _, rel := range news.Trees {
			c.trees = append(c.trees, t.path(rel))
		}
		for rel, err := range news.Closed {
			if c.closed == nil {
				c.closed = map[string]error{}
			}
			c.closed[t.path(rel)] = err
		}
	}
	if some = len(c.paths)+len(c.trees) > 0; some {
		g.postponed = map[string]bool{}
	}
	return c, some
}

// refresh judges what has changed, and applies the masks. The caller holds mu.
func (g *Guard) refresh(when urgency) error {
	if g.closed {
		return nil
	}
	if c, some := g.gather(); some {
		g.failure = nil
		g.judge(c, when)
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

func (g *Guard) judge(c changes, when urgency) {
	var sources []string
	if g.starting {
		when, sources = now, slices.Clone(g.options.Binaries)
	}
	for _, top := range c.trees {
		sources = append(sources, g.claims.affected(top, false)...)
	}
	if len(c.trees) > 0 {
		for _, path := range g.credentials.oddPaths() {
			if slices.ContainsFunc(c.trees, func(top string) bool { return rule.Within(path, top) }) {
				c.paths[path] = true
			}
		}
	}
	for path, err := range c.closed {
		g.judgeClosed(path, err, when)
	}
	// Sorted, so that a folder is judged before what it holds.
	paths := slices.Sorted(maps.Keys(c.paths))
	var linked []uint64
	for _, path := range paths {
		f, err := g.stat(path)
		sources = append(sources, g.claims.affected(path, f.isLink())...)
		if _, name := rule.Split(path); rule.MayClaim(name) || f.isLink() {
			sources = append(sources, rule.SourceOf(path))
			g.excludesStale = g.excludesStale || name == ".git"
		}
		if !g.failed(path, err) {
			linked = append(linked, g.judgeCredential(path, f, when)...)
		}
	}
	g.hideOtherNames(linked)
	g.derive(sources)
	if !g.gated() {
		g.judgeUngated(paths)
	}
	g.starting = false
}

// failed reports whether err is not nil. Unless err only says that path has gone, it
// also has the next refresh judge path again.
func (g *Guard) failed(path string, err error) bool {
	if err == nil || watch.Gone(err) {
		return err != nil
	}
	// A denied permission is no failure: the watcher reports that folder as closed, and
	// judgeClosed hides it.
	if g.postponed[path] = true; !errors.Is(err, fs.ErrPermission) {
		g.failure = fmt.Errorf("cannot examine %q: %w", g.shown(path), err)
	}
	return true
}

// judgeClosed deals with a folder whose mode keeps the guard from searching it for
// credentials. A command runs as its owner, and could chmod it and read them, so the
// folder is hidden whole. One that a command has itself closed is not, since the guard
// saw its files before.
func (g *Guard) judgeClosed(path string, cause error, when urgency) {
	f, err := g.stat(path)
	made, _ := g.credentials.madeAs(f)
	switch {
	case g.treeOf(path) == nil || err != nil:
	case !errors.Is(cause, fs.ErrPermission) || path == g.options.Root:
		g.failure = fmt.Errorf("cannot list %q: %w", g.shown(path), cause)
	case g.credentials.isExpected(path) || made.closed:
	case !g.gated() && !g.firstSight(path) && g.calls.blamed() && g.writable(path):
		g.ungated.closed[path] = f
	case when == now:
		g.hide(path, f, ruleClosed)
	}
}
