package fork

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"realm/hostfs/watch"
)

// maxWorkers is where more threads stop helping: they queue on the kernel's locks.
const maxWorkers = 8

// pool spreads a recursion over the cores. The first failure cancels it.
type pool struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	idle    chan struct{}
	running sync.WaitGroup
}

func newPool(ctx context.Context) *pool {
	p := &pool{idle: make(chan struct{}, min(runtime.GOMAXPROCS(0), maxWorkers))}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	return p
}

// do runs work beside the caller if a worker is idle, and else before it returns.
func (p *pool) do(work func()) {
	select {
	case p.idle <- struct{}{}:
		p.running.Go(func() {
			work()
			<-p.idle
		})
	default:
		work()
	}
}

func (p *pool) wait() error {
	p.running.Wait()
	defer p.fail(nil)
	return context.Cause(p.ctx)
}

// entry is a name that a walk found.
type entry struct {
	path, name string
	stat       unix.Stat_t
	// below has a folder's entries, unless err says why it cannot be listed.
	below []*entry
	err   error
	// scope has the ignore rules that apply to it. It is nil in a git folder.
	scope *scope
	// ignored is for what git ignores, and for dependencies that it does not track.
	ignored bool
	// inGit is for a .git, and all below it.
	inGit bool
	// chosen says that the entry is ignored or lies in an ignored folder, and was asked for by name.
	chosen bool
	// as is the content that a copy gets in place of the file's own, if not nil.
	as []byte
}

func (e *entry) is(kind uint32) bool { return e.stat.Mode&unix.S_IFMT == kind }

// all yields what lies below e, a folder before its entries.
func (e *entry) all(yield func(*entry) bool) { e.each(yield) }

func (e *entry) each(yield func(*entry) bool) bool {
	for _, child := range e.below {
		if !yield(child) || !child.each(yield) {
			return false
		}
	}
	return true
}

// walker lists a tree with the status of each name.
type walker struct {
	// checkouts is nil for a tree in which nothing counts as ignored.
	checkouts *checkouts
	// named holds the paths that the user asked for.
	named map[string]bool
	// keep says whether an entry is listed, and enter whether a folder's are.
	// Many goroutines call them at once.
	keep, enter func(*entry) bool
}

func (w walker) walk(ctx context.Context, root int, top *entry) error {
	fd, err := watch.Open(root, top.path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err == nil {
		err = unix.Fstat(fd, &top.stat)
	}
	if err != nil {
		return err
	}
	p := newPool(ctx)
	p.do(func() { w.list(p, fd, top) })
	return errors.Join(p.wait(), top.err)
}

// list closes fd.
func (w walker) list(p *pool, fd int, dir *entry) {
	defer unix.Close(fd)
	var names []string
	if names, dir.err = watch.Names(fd); dir.err != nil || p.ctx.Err() != nil {
		return
	}
	slices.Sort(names)
	var rules *scope
	if w.checkouts != nil && !dir.inGit {
		rules = w.checkouts.enter(fd, dir, names)
		// As for dist under the rule dist/*, which is not itself ignored.
		dir.chosen = dir.chosen || w.named[dir.path] && rules.matches(watch.Join(dir.path, "\x01"), false)
	}
	entries := make([]entry, len(names))
	for i, name := range names {
		e := &entries[i]
		if err := unix.Fstatat(fd, name, &e.stat, unix.AT_SYMLINK_NOFOLLOW); watch.Gone(err) {
			continue
		} else if err != nil {
			dir.below, dir.err = nil, err
			return
		}
		e.path, e.name, e.inGit = watch.Join(dir.path, name), name, dir.inGit || name == ".git"
		if e.ignored = dir.ignored; rules != nil && !e.inGit {
			e.scope, e.ignored = rules, rules.ignores(e.path, e.is(unix.S_IFDIR))
		}
		if e.chosen = dir.chosen || e.ignored && w.named[e.path]; w.keep == nil || w.keep(e) {
			dir.below = append(dir.below, e)
		}
	}
	for _, e := range dir.below {
		if e.is(unix.S_IFDIR) && (w.enter == nil || w.enter(e)) {
			var child int
			if child, e.err = openFolder(fd, e.name); e.err == nil {
				p.do(func() { w.list(p, child, e) })
			}
		}
	}
}

func openFolder(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}
