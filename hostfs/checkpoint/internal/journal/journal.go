// Package journal records each change to a workspace as it is made, with what the path
// held before, and groups the changes into steps. Its cost follows the change and not
// the tree: what is removed is kept by a link, a rename is noted as one, and only an
// overwrite needs a copy.
//
// The gate calls [Journal.Before] ahead of each change. That finds the command's step
// (source.go), saves what the path holds as an entry's Old (keep.go), and logs the entry
// (log.go). The gate does not see writes to an open file, so the entry stays open until
// the command has closed it (closes.go). It is then sealed: what the path holds is noted
// as its New (seal.go).
//
// The journal trusts its own folder, and nothing in the workspace or in /proc.
package journal

import (
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint/internal/store"
)

// Rules say what may be kept. Paths are as in a Change.
type Rules struct {
	// MaxBytes caps the journal's files and the store together.
	MaxBytes int64
	Excluded func(path string, isDir bool) bool
	// Secret is asked before any content is kept. st may be nil.
	Secret func(path string, st *unix.Stat_t, head func() []byte) bool
}

// Options say whose journal it is.
type Options struct {
	// Dir has a folder for each step.
	Dir, Session string
	Roots        Roots
	Rules        Rules
	// LastID is the highest number in the store, and LastAt the latest time there.
	LastID int
	LastAt time.Time
	// Committed has the key of each step that the store holds, with what is
	// left in its folder.
	Committed map[string]Usage
	Store     *store.Store
	// MakeRoom moves complete steps into the store, and drops the oldest until
	// need more bytes fit. It runs with no lock of the journal's held.
	MakeRoom func(need int64)
	// Completed says that a step has become complete. It must not block.
	Completed func()
	// Step runs before each change to the disk. Tests fail or die in it.
	Step func() error
}

// Journal is safe for concurrent use.
type Journal struct {
	Options

	// mu guards the rest, and every Source, Step and entry. A command waits for
	// it, so nothing holds it for longer than one small file or one rename takes.
	mu      sync.Mutex
	sources map[uint64]*Source
	// steps are those that the store does not hold yet, oldest first.
	steps []*Step
	// latest has each path's last entry, among the steps that are not complete.
	latest map[string]*entry
	// order is the last Order given out, which is the time of the last change.
	order int64
	// started says that this session's start has its number.
	started bool
	// folders has the room that each step's folder takes, and total their sum.
	folders map[string]*Usage
	total   int64
	// losses are for the next command's result to tell.
	losses []Loss
	packed packedRefs

	closes  *closeWatcher
	ticking bool
	quit    chan struct{}
	workers sync.WaitGroup
}

// Open takes up the steps that a killed shim left.
func Open(o Options) (*Journal, error) {
	j := &Journal{Options: o, sources: map[uint64]*Source{}, latest: map[string]*entry{}, folders: map[string]*Usage{}, quit: make(chan struct{})}
	if o.LastID > 0 {
		// The clock may have been set back.
		j.order = o.LastAt.UnixNano()
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	return j, j.recover()
}

// SetRules applies a policy that was read again.
func (j *Journal) SetRules(r Rules) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Rules = r
}

// NextID numbers a record that is no step.
func (j *Journal) NextID() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.LastID++
	return j.LastID
}

// now returns the time in nanoseconds, and never the same one twice.
func (j *Journal) now() int64 {
	j.order = max(j.order+1, time.Now().UnixNano())
	return j.order
}

// Idle returns the time since the last change.
func (j *Journal) Idle() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.idle()
}

func (j *Journal) idle() time.Duration { return since(j.order) }

func since(order int64) time.Duration { return time.Since(time.Unix(0, order)) }

// Listed is a step that has changed something, as it stood when it was listed.
type Listed struct {
	*Step
	Info Info
	// Complete says that the step has ended and its files are closed.
	Complete bool
	// Empty says that it has taken back all that it changed.
	Empty bool
	// Idle says that it is a tool call which has changed nothing.
	Idle bool
}

// Steps brings up to date, and returns, the steps that the store does not hold yet.
func (j *Journal) Steps() []Listed {
	j.tick(true)
	return j.list()
}

// Complete returns the steps that are ready for the store.
func (j *Journal) Complete() []Listed {
	return slices.DeleteFunc(j.list(), func(l Listed) bool { return !l.Complete })
}

func (j *Journal) list() (steps []Listed) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.steps {
		if s.info.ID != 0 {
			steps = append(steps, Listed{s, s.info, s.complete, s.count == 0 && s.info.Mark == "", s.count == 0 && s.info.Mark == MarkTool})
		}
	}
	return steps
}

// Split ends every step, so that what their commands do next is a later one.
func (j *Journal) Split() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range slices.Clone(j.steps) {
		s.end()
	}
}

// Close completes every step. No change may follow.
func (j *Journal) Close() {
	j.Split()
	j.mu.Lock()
	close(j.quit)
	j.mu.Unlock()
	j.closes.stop()
	j.workers.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range slices.Clone(j.steps) {
		for _, e := range s.unsealed {
			j.seal(e, true)
		}
		s.advance()
	}
	j.closes.close()
}
