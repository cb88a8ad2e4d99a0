package gate

import (
	"slices"
	"sync"
	"sync/atomic"
)

// locks keep a path's meaning from changing between the ruling and the call.
// Commands change names only through the gate, so it is enough that its threads
// keep off each other's paths and all below them.
type locks struct {
	// moves counts the renames, removals and runs of Alone, any of which can change a descriptor's path.
	moves atomic.Uint64

	mu      sync.Mutex
	changed sync.Cond
	held    []*claim
	// wantAlone counts the waiting claims that have alone set. Other claims wait behind them, so
	// that they are not starved.
	wantAlone int
}

// claim is what one call has locked.
type claim struct {
	paths [2]string
	// alone claims everything.
	alone bool
	// handing says that an open has made its change, and the gate has only to hand over the
	// descriptor and close its own copy. touches says that a call only sets times. Such a call
	// need not wait for a handing one, or tar, which sets times right after each open, would
	// wait for every file.
	handing, touches bool
}

func (c *claim) overlaps(other *claim) bool {
	if c.touches && other.handing && !c.alone && !other.alone {
		return false
	}
	for _, a := range c.paths {
		for _, b := range other.paths {
			if a != "" && b != "" && (within(a, b) || within(b, a)) {
				return true
			}
		}
	}
	return c.alone || other.alone
}

func (l *locks) acquire(c *claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.alone {
		l.wantAlone++
		defer func() { l.wantAlone-- }()
	}
	for !c.alone && l.wantAlone > 0 || slices.ContainsFunc(l.held, c.overlaps) {
		l.changed.Wait()
	}
	l.held = append(l.held, c)
}

// handOver marks a claim that is held as handing, until it is released.
func (l *locks) handOver(c *claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.handing = true
	l.changed.Broadcast()
}

// try is acquire that does not wait.
func (l *locks) try(c *claim) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	free := !slices.ContainsFunc(l.held, c.overlaps)
	if free {
		l.held = append(l.held, c)
	}
	return free
}

// release does nothing for a claim that is not held.
func (l *locks) release(c *claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.handing = false
	if i := slices.Index(l.held, c); i >= 0 {
		l.held = slices.Delete(l.held, i, i+1)
		l.changed.Broadcast()
	}
}

// Alone runs do while no call is under way.
func (g *Gate) Alone(do func() error) error {
	everything := &claim{alone: true}
	g.locks.acquire(everything)
	defer g.locks.release(everything)
	defer g.locks.moves.Add(1)
	return do()
}
