// Package guard applies the path rules to a live workspace. Package rule makes each
// decision; this one gives it the files, and acts on the answer. It has two jobs:
//
//   - It rules on each change before it is made, for the write gate (arbiter.go) and
//     for the file tools (tools.go).
//   - Reads do not pass the gate, so it watches the workspace and the mounts
//     (refresh.go), and has each credential masked: covered by a mount inside
//     (hide.go).
//
// A claim is a rule that comes from a file's content, as when git's config names a hooks
// folder; that file is the claim's source (claims.go). A session without the gate has
// only masks and the quarantine (ungated.go).
//
// The guard trusts nothing in the trees that it watches. Paths are absolute, as on the
// host, and free of links unless they are named unsafePath.
package guard

import (
	"errors"
	"sync"
	"sync/atomic"

	"realm/hostfs/gitdir"
	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/quarantine"
	"realm/hostfs/watch"
	"realm/spec"
)

// Options are what a guard keeps for its whole life.
type Options struct {
	// Root is the workspace's path, and Pin a descriptor of it that outlives the guard.
	Root string
	Pin  int
	// Inside is where commands see the workspace, if not at Root.
	Inside string
	// Fork says that Root is a copy of the workspace at Inside, and shares some
	// files with it by hard links.
	Fork bool
	// Binaries are programs that the host is running.
	Binaries []string
	// MaxWatches bounds the use of inotify. What is beyond it is scanned instead.
	MaxWatches int
	Quarantine quarantine.Store
	// Memory starts the names of the files that last from one session to the
	// next. If it is empty, there are none.
	Memory string
	// Report hears of each decision as it is made. It must not call the guard.
	Report func(Event)
}

// Container is where masks are applied.
type Container interface {
	// Apply adds masks. Unless excludes is nil, it also replaces the patterns
	// of the files that git inside ignores.
	Apply(masks []spec.Mask, excludes *string) error
	// Sockets returns the text of /proc/net/unix inside.
	Sockets() []byte
}

// Guard is safe for concurrent use. Each of its parts has a lock of its own,
// which is taken last, so that a ruling never waits for a scan.
type Guard struct {
	options    Options
	world      world
	watcher    *watch.Watcher
	watched    *watch.Tree
	wake, done chan struct{}

	// view is replaced whole, under mu.
	view atomic.Pointer[view]
	// secrets, once set, takes the place of the policy's.
	secrets     atomic.Pointer[[]spec.Secret]
	credentials credentials
	indexes     indexes
	claims      claims
	links       hardLinks
	loans       loans
	calls       calls
	ownership   *gitdir.Ownership

	// mu guards the rest, and is held for the whole of a refresh. It is taken
	// before the watcher's lock.
	mu        sync.Mutex
	container Container
	// starting lasts until the first scan has been judged.
	starting, closed bool
	// adding is the source of the mount that AddMount is judging.
	adding string
	// postponed holds the paths to judge at the next refresh even if no event names them.
	postponed map[string]bool
	ungated   ungated
	queue     batch
	// excluded is what the container has for git to ignore.
	excluded      string
	excludesStale bool
	failure       error
}

// New returns a guard that has scanned nothing yet. Configure comes next.
func New(o Options) (*Guard, error) {
	g := &Guard{options: o, wake: make(chan struct{}, 1), done: make(chan struct{})}
	g.world = world{g: g, host: hostOf(o)}
	g.credentials.reset()
	if err := g.recall(); err != nil {
		return nil, err
	}
	g.watcher = watch.New(o.MaxWatches)
	g.watched = g.watcher.Add(o.Pin, nil)
	g.view.Store(&view{})
	return g, nil
}

// Configure starts afresh under a policy, whose mounts are free of links. gated
// says that every command will pass the write gate. With keep, what was hidden
// so far stays hidden.
func (g *Guard) Configure(policy *spec.Policy, gated, keep bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dropTrees()
	if !keep {
		g.credentials.reset()
	}
	g.claims.reset()
	g.secrets.Store(nil)
	g.starting, g.postponed, g.ungated, g.queue = true, map[string]bool{}, newUngated(), batch{}
	for _, path := range g.credentials.oddPaths() {
		g.postponed[path] = true
	}
	root := g.options.Root
	workspace := &tree{Tree: rule.Tree{Base: root, Writable: true, Workspace: true}, source: root, target: root, fd: g.options.Pin, watched: g.watched}
	g.view.Store(&view{policy: policy, gated: gated})
	g.addTree(workspace)
	for _, m := range policy.Mounts {
		if err := g.addMount(m); err != nil {
			return err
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
	return g.refresh(now)
}

// Detach ends the masking, once the container has no process left.
func (g *Guard) Detach() {
	g.mu.Lock()
	defer g.mu.Unlock()
	attached := g.container != nil
	if g.container = nil; attached && !g.gated() {
		_ = g.refresh(now)
	}
}

// Refresh brings the masks up to date. If nothing has changed, it costs one
// read that does not block. An error means that no command may start.
func (g *Guard) Refresh() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.refresh(afterGit)
}

// Begin comes before a call that may change files. Unless it fails, End must follow.
// Without the gate, the guard cannot see who makes a file. It then takes whatever
// appears while a blamed call is running for that call's work.
func (g *Guard) Begin(call uint64, blamed bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rereadGitConfigs()
	if err := g.refresh(now); err != nil {
		return err
	}
	g.calls.begin(call, blamed)
	return nil
}

// End returns the call's last notices. An error means that no further command may start.
func (g *Guard) End(call uint64, failed bool) (_ []spec.Notice, err error) {
	if g.gated() {
		g.repay(call)
	} else {
		g.mu.Lock()
		err = g.refreshReopened()
		g.mu.Unlock()
	}
	if failed {
		g.explainIndex(call)
	}
	notices := g.calls.end(call)
	// Save what this call has taught the guard, in case the shim is killed. A failure is
	// ignored here, since Close tries again and reports it.
	_, _ = g.rememberMade(), g.ownership.Rest()
	return notices, err
}

// Close releases the watches, and keeps untold notices for the next session.
func (g *Guard) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	g.repay(0)
	err := errors.Join(g.rememberMade(), g.ownership.Rest(), g.rememberNotices())
	g.closed = true
	close(g.done)
	g.watcher.Close()
	g.dropTrees()
	g.watched.Remove()
	return err
}

// origin is the workspace's path as the policy names it.
func (g *Guard) origin() string {
	if g.options.Fork {
		return g.options.Inside
	}
	return g.options.Root
}

func (g *Guard) gated() bool { return g.view.Load().gated }
