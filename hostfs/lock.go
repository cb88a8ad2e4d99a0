package hostfs

import (
	"context"
	"strings"
	"sync"
	"time"

	"realm/spec"
)

// lockPatience lets another client's ordinary write finish, so that only one
// that holds on to a path causes a conflict.
const lockPatience = time.Second

// locks are the paths being changed. They order Realm's own writers only.
type locks struct {
	mu   sync.Mutex
	held map[string]lock
}

type lock struct {
	owner    any
	released chan struct{}
}

// Lock claims a link-free path and all below it. It waits its turn behind the
// same owner, but fails with LockConflict behind another that does not finish.
func (w *Workspace) Lock(ctx context.Context, rel string, owner any) (unlock func(), err error) {
	for {
		holder, got := w.locks.try(rel, owner)
		if got {
			return func() { w.locks.release(rel) }, nil
		}
		var impatient <-chan time.Time
		if holder.owner != owner {
			impatient = time.After(lockPatience)
		}
		select {
		case <-holder.released:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-impatient:
			return nil, spec.Errorf(spec.LockConflict, "another client is changing %q", rel)
		}
	}
}

func (l *locks) try(rel string, owner any) (holder lock, got bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for other, holder := range l.held {
		if includes(other, rel) || includes(rel, other) {
			return holder, false
		}
	}
	if l.held == nil {
		l.held = map[string]lock{}
	}
	l.held[rel] = lock{owner, make(chan struct{})}
	return lock{}, true
}

func (l *locks) release(rel string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.held[rel].released)
	delete(l.held, rel)
}

func includes(folder, rel string) bool {
	return folder == "." || strings.HasPrefix(rel+"/", folder+"/")
}
