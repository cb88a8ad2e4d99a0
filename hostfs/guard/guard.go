// Package guard applies the path rules to commands. It watches the workspace
// and the mounts from the host, works out the masks that the container needs,
// and quarantines what a command made for the host to run.
//
// It trusts nothing in those trees, and cannot know who changed a file, only
// when: a change counts as the workload's if a foreground call was under way.
// Paths in this package are absolute, as on the host, and free of links.
package guard

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"realm/hostfs/gitdir"
	"realm/hostfs/quarantine"
	"realm/hostfs/watch"
	"realm/spec"
)

// Options are what a guard keeps for its whole life.
type Options struct {
	// Root is the workspace's path, and Pin a descriptor of it that outlives the guard.
	Root string
	Pin  int
	// Binaries are programs that the host is running.
	Binaries []string
	// MaxWatches bounds the use of inotify. What is beyond it is scanned instead.
	MaxWatches int
	Quarantine quarantine.Store
	// Memory starts the names of the files that last from one session to the
	// next. If it is empty, there are none.
	Memory string
	// Report hears of each decision as it is made. It must not call the guard.
	Report func(spec.Notice)
}

// Container is where masks are applied.
type Container interface {
	// Apply adds masks. Unless excludes is nil, it also replaces the patterns
	// of the files that git inside ignores.
	Apply(masks []spec.Mask, excludes *string) error
	// Sockets returns the text of /proc/net/unix inside.
	Sockets() []byte
}

// Guard is safe for concurrent use.
type Guard struct {
	options Options
	watcher *watch.Watcher
	watched *watch.Tree
	// began is the kernel's coarse time, which no later ctime is before.
	began int64
	// wanted holds the inode numbers of credentials, for scans to find their other names.
	wanted     atomic.Pointer[map[uint64]bool]
	wake, done chan struct{}

	// mu guards the rest. It is taken before the watcher's lock.
	mu    sync.Mutex
	rules *spec.Rules
	// trees starts with the workspace.
	trees     []*tree
	container Container
	// calls counts the foreground calls under way.
	calls int
	// starting lasts until the first scan has been judged.
	starting bool
	closed   bool
	// unswept says that something changed since the last sweep.
	unswept bool
	// postponed holds the paths to judge again at the next settling.
	postponed map[string]bool
	history   *gitdir.History

	credentials
	protections
	repositories
	gitWatch

	queue batch
	// excluded is what the container has for git to ignore.
	excluded string
	failure  error
	notices  []spec.Notice
	dropped  int
}

// New returns a guard that has scanned nothing yet. Configure comes next.
func New(o Options) *Guard {
	g := &Guard{options: o, watcher: watch.New(o.MaxWatches), wake: make(chan struct{}, 1), done: make(chan struct{})}
	g.watched = g.watcher.Add(o.Pin, nil)
	g.wanted.Store(&map[uint64]bool{})
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	g.began = now.Nano()
	g.recallNotices()
	return g
}

// Configure starts afresh under a policy, whose mounts are free of links. With
// keep, what was hidden so far stays hidden.
func (g *Guard) Configure(policy *spec.Policy, keep bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dropTrees()
	g.rules, g.starting, g.postponed = spec.NewRules(policy), true, map[string]bool{}
	if !keep || g.hidden == nil {
		g.credentials = newCredentials()
	}
	for path := range g.hidden {
		g.postponed[path] = true
	}
	g.protections, g.repositories, g.gitWatch, g.queue = newProtections(), newRepositories(), newGitWatch(), batch{}
	g.addTree(&tree{Mount: spec.Mount{Source: g.options.Root, Target: g.options.Root, Writable: true}, base: g.options.Root, fd: g.options.Pin, watched: g.watched})
	for _, m := range policy.Mounts {
		if err := g.addMount(m); err != nil {
			return spec.Errorf(spec.SandboxStartFailed, "cannot open the mount %s: %w", m.Source, err).
				WithHint("correct the policy's mounts; `realmctl init --toolchains` does so for a toolchain that has moved")
		}
	}
	return nil
}

// Attach applies every mask to a new container, and those to come. Configure
// must have run since the last Detach.
func (g *Guard) Attach(c Container) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.container, g.excluded, g.excludesStale = c, "", true
	return g.settle(strictly)
}

// Detach ends the masking, once the container has no process left.
func (g *Guard) Detach() {
	g.mu.Lock()
	defer g.mu.Unlock()
	attached := g.container != nil
	if g.container = nil; attached {
		_ = g.finish()
	}
}

// Settle brings the masks up to date. If nothing has changed, it costs one
// read that does not block. An error means that no command may start.
func (g *Guard) Settle() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.settle(patiently)
}

// Enter comes before a call that may change files. Unless it fails, Leave must follow.
func (g *Guard) Enter(foreground bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.settle(strictly); err != nil {
		return err
	}
	if foreground {
		g.calls++
	}
	return nil
}

// Leave comes after the call, and quarantines what it must. An error means
// that no further command may start.
func (g *Guard) Leave(foreground bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.finish()
	if foreground {
		g.calls--
	}
	return err
}

// Close releases the watches, and keeps untold notices for the next session.
func (g *Guard) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	g.closed = true
	close(g.done)
	g.watcher.Close()
	g.dropTrees()
	g.watched.Remove()
	return g.keepNotices()
}
