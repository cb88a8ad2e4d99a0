package guard

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/watch"
	"realm/spec"
	"realm/spec/change"
)

// This file keeps a change from reaching further than its path. A file may have
// another name outside the workspace, as in a pnpm store, or one that is protected.

type inode struct{ dev, ino uint64 }

const (
	// maxKnownLinks bounds what is remembered. Forgetting only costs a scan or a copy.
	maxKnownLinks = 200_000
	// largeFile is the size above which a copy is made with the gate's locks let go.
	largeFile = 1 << 20
)

type hardLinks struct {
	mu sync.Mutex
	// sole counts the names of each file whose hard links were all made by commands, at
	// ordinary paths. While a file has no more names than that, none is outside or
	// protected.
	sole map[inode]uint64
	// names holds the inode numbers that the last scan met more than once. It is
	// nil until one is needed, and again after a command has made a link.
	names map[uint64][]string
	// ready holds the large copies that wait for their path's lock. nil says that
	// the file system cannot make one without a name.
	ready map[inode]*os.File
}

func (h *hardLinks) isSole(st *unix.Stat_t) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return uint64(st.Nlink) <= h.sole[inode{st.Dev, st.Ino}] //nolint:unconvert // Its type differs by architecture.
}

// before returns what notes a link once it is made, or nil for any other change.
func (h *hardLinks) before(c *change.Change, vetted bool) func() {
	if c.Op != change.Link {
		return nil
	}
	id, count := inode{c.From.Stat.Dev, c.From.Stat.Ino}, uint64(c.From.Stat.Nlink) //nolint:unconvert // As above.
	sole := !vetted && (count == 0 || count == 1 && c.From.Path != "" || h.isSole(c.From.Stat))
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.sole == nil || len(h.sole) >= maxKnownLinks {
			h.sole = map[inode]uint64{}
		}
		if h.sole[id] = count + 1; !sole {
			delete(h.sole, id)
			h.names = nil
		}
	}
}

// mayChangeNameless judges a change through a descriptor whose name has been removed.
// The file may have another name, which could be protected or outside, and the kernel
// does not say which. So only files in sole may be changed.
func (g *Guard) mayChangeNameless(op change.Op, st *unix.Stat_t) unix.Errno {
	if op == change.Touch && (!g.options.Fork || st.Nlink == 0) || kindOf(st.Mode) != rule.Regular || g.links.isSole(st) {
		return 0
	}
	return unix.EPERM
}

// unshare has a file replaced by a copy before it is changed, unless the change
// could as well be made through each of its names.
func (g *Guard) unshare(c *change.Change, op change.Op, v rule.Verdict) (_ change.Ruling, shared bool) {
	st, path := c.At.Stat, c.At.Path
	// A fork shares files with its workspace by hard links, so there even a change of times
	// needs a copy first.
	reaches := op == change.Write || op == change.Chmod || op == change.Annotate || op == change.Touch && g.options.Fork
	if !reaches || !c.At.Is(unix.S_IFREG) || st.Nlink <= 1 || !g.writable(path) {
		return change.Ruling{}, false
	}
	if !v.Stage && g.links.isSole(st) {
		return change.Ruling{}, false
	}
	if op == change.Touch && st.Size > largeFile && strings.Contains(path, "/objects/pack/") {
		// Git touches a pack so that gc keeps an object in it. To copy a large pack for that
		// would be slow, so refuse: git then stores that object again.
		return change.Ruling{Errno: unix.EPERM}, true
	}
	id := inode{st.Dev, st.Ino}
	g.links.mu.Lock()
	names, scanned := g.links.names[st.Ino], g.links.names != nil
	ready, prepared := g.links.ready[id]
	delete(g.links.ready, id)
	g.links.mu.Unlock()
	switch inStore := spec.Dependency(path) != "" || strings.Contains(path, "/objects/"); {
	case v.Stage || inStore || prepared:
	case !scanned:
		return change.Ruling{First: g.findLinks}, true
	case g.allInside(names, st, op):
		return change.Ruling{}, false
	}
	if st.Size > largeFile && !prepared {
		return change.Ruling{First: func() { g.prepareCopy(path, id) }}, true
	}
	if ready != nil {
		defer ready.Close()
	}
	if err := g.replaceByCopy(path, ready); err != nil {
		errno, _ := errors.AsType[unix.Errno](err)
		g.notify(Event{Call: c.Actor.Call, Code: spec.IOFailed}, KindProtected, "copy it, and change the copy",
			"%q has another name that must not change with it, and cannot be replaced by a copy: %v", g.shown(path), err)
		return change.Ruling{Errno: max(errno, unix.EPERM)}, true
	}
	return change.Ruling{First: func() {}}, true
}

// allInside reports whether names are all that a file has, and all ordinary.
func (g *Guard) allInside(names []string, st *unix.Stat_t, op change.Op) bool {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		f, err := g.stat(name)
		v := rule.Decide(g.world, rule.Change{Op: op, Path: name, Kind: rule.Regular})
		return err != nil || f.id.ino != st.Ino || f.id.dev != st.Dev || !g.writable(name) || v.Refusal != nil || v.Stage
	})
	return len(names) == int(st.Nlink)
}

// findLinks leaves out installed dependencies, where a second name is a store's.
func (g *Guard) findLinks() {
	var mu sync.Mutex
	var all []uint64
	isDependency := func(rel string) bool { return spec.Dependency(rel) != "" }
	g.find(isDependency, func(e watch.Entry) bool {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, e.Ino)
		return false
	})
	slices.Sort(all)
	names := map[uint64][]string{}
	for _, path := range g.find(isDependency, func(e watch.Entry) bool {
		i, _ := slices.BinarySearch(all, e.Ino)
		return e.Type.IsRegular() && i+1 < len(all) && all[i+1] == e.Ino
	}) {
		if f, err := g.stat(path); err == nil && !slices.Contains(names[f.id.ino], path) {
			names[f.id.ino] = append(names[f.id.ino], path)
		}
	}
	g.links.mu.Lock()
	defer g.links.mu.Unlock()
	g.links.names = names
}

func (g *Guard) prepareCopy(path string, id inode) {
	var ready *os.File
	_ = g.inFolder(path, func(dir int, _ string) error {
		fd, err := unix.Openat(dir, ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		ready = os.NewFile(uintptr(fd), path)
		err = g.duplicate(path, ready)
		// The path was not locked, and may have meant another file meanwhile.
		if f, _ := g.stat(path); err != nil || f.id.ino != id.ino {
			ready.Close()
			ready = nil
		}
		return err
	})
	g.links.mu.Lock()
	defer g.links.mu.Unlock()
	if g.links.ready == nil {
		g.links.ready = map[inode]*os.File{}
	}
	g.links.ready[id].Close()
	g.links.ready[id] = ready
}
