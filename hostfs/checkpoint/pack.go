package checkpoint

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint/internal/journal"
)

const (
	// Steps are packed once nothing has changed for idleTime, or once
	// maxWaitingSteps are complete.
	idleTime, maxWaitingSteps = time.Second, 64
	// closingTime is how long the end of a session spends on packing.
	closingTime = 400 * time.Millisecond
	// maxMovedFiles of a step are stored although only their name or mode changed.
	maxMovedFiles = 1000
	// maxHoleBytes of holes would take too long to hash. Such a file stays as it was kept.
	maxHoleBytes = 4 << 30
	// reserveBytes are set aside, so that an undo can run on a full disk.
	reserveBytes = 2 << 20
)

// packer moves complete steps from the journal into the store, where they are
// hashed, compressed and synced, while no command has to wait for it.
type packer struct {
	wake, quit chan struct{}
	done       sync.WaitGroup

	mu sync.Mutex
	// waiting counts those who want the history's lock, and yield has the packer give it up.
	waiting int
	yield   context.CancelFunc
}

func (p *packer) poke() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// lock takes h.mu ahead of the packer.
func (h *History) lock() (unlock func()) {
	p := &h.packer
	p.mu.Lock()
	if p.waiting++; p.yield != nil {
		p.yield()
	}
	p.mu.Unlock()
	h.mu.Lock()
	return func() {
		p.mu.Lock()
		p.waiting--
		p.mu.Unlock()
		h.mu.Unlock()
	}
}

func (h *History) packWhenIdle() {
	p := &h.packer
	// retry is set while steps are waiting.
	var retry <-chan time.Time
	for {
		select {
		case <-p.quit:
			return
		case <-p.wake:
		case <-retry:
		}
		ctx, cancel := context.WithCancel(context.Background())
		p.mu.Lock()
		p.yield = cancel
		wanted := p.waiting > 0
		p.mu.Unlock()
		if retry = time.After(idleTime / 2); !wanted && h.mu.TryLock() {
			h.reserve()
			err := context.Canceled
			if len(h.journal.Complete()) >= maxWaitingSteps {
				err = h.pack(ctx, packAll)
			} else if h.journal.Idle() >= idleTime {
				err = h.pack(ctx, packWhileIdle)
			}
			// After a failure, the next complete step is soon enough.
			if h.mu.Unlock(); !errors.Is(err, context.Canceled) {
				retry = nil
			}
		}
		cancel()
	}
}

// pace says when packing stops, besides when its context ends.
type pace int

const (
	packAll pace = iota
	// packWhileIdle stops when a command starts to write.
	packWhileIdle
	// packWhatFits commits the steps even so, with their other files as they were kept.
	packWhatFits
)

// pack commits the complete steps. What it has put in the store before it is
// stopped need not be read again.
func (h *History) pack(ctx context.Context, how pace) error {
	steps := h.journal.Complete()
	if len(steps) == 0 {
		return nil
	}
	var n note
	left, rules := make([]journal.Usage, len(steps)), newFilter(h.Policy, h.readFile)
	packed := make([][]journal.Change, len(steps))
	for i, step := range steps {
		changes := step.Changes()
		err := h.packFiles(ctx, how, changes, rules)
		if errors.Is(err, context.Canceled) {
			return err
		} else if err != nil && ctx.Err() == nil {
			h.abandon()
			return err
		}
		packed[i] = h.withoutPackedFiles(changes)
		left[i] = h.journal.RoomOf(packed[i])
		for _, r := range recordsOf(step) {
			if r.step != nil {
				r.step, r.Folders = nil, map[string]journal.Usage{step.Key: left[i]}
				r.describeChanges(changes)
				if r.Changes, err = h.store.Put(journal.Encode(packed[i])); err != nil {
					h.abandon()
					return err
				}
			}
			n.Add = append(n.Add, r)
		}
	}
	if err := h.commit(n); err != nil {
		h.abandon()
		return err
	}
	for i, step := range steps {
		step.Stored(packed[i], left[i])
	}
	h.removeFolders(n.Add)
	if how != packWhatFits {
		h.tidy()
	}
	return nil
}

// withoutPackedFiles returns the changes without the names of kept files whose content
// the store now has. It makes a copy, since the step still needs those files if the
// commit fails.
func (h *History) withoutPackedFiles(changes []journal.Change) []journal.Change {
	packed := append([]journal.Change(nil), changes...)
	for i := range packed {
		for _, v := range []*journal.Version{&packed[i].Old, &packed[i].New} {
			if v.Lost != Absent || h.store.Has(v.Hash) {
				v.Kept = ""
			}
		}
	}
	return packed
}

// packFiles stores what a step kept, other than caches. It adds the files that
// the step wrote and nobody has changed since, unless git ignores them: a
// build's output is not worth the room.
func (h *History) packFiles(ctx context.Context, how pace, changes []journal.Change, rules *filter) error {
	moved := 0
	for i := range changes {
		c := &changes[i]
		if err := ctx.Err(); err != nil {
			return err
		} else if how == packWhileIdle && h.journal.Idle() < idleTime {
			return context.Canceled
		} else if c.Has(journal.InCache) {
			continue
		}
		for _, v := range []*journal.Version{&c.Old, &c.New} {
			if v.Kept == "" || h.store.Has(v.Hash) {
				continue
			}
			if f, err := h.journal.OpenKept(*v); err == nil {
				if err := h.packFile(ctx, c.Path, v, f, h.Policy.MaxBytes); err != nil {
					return err
				}
			}
		}
		if c.From != "" || c.Has(journal.ModeOnly) {
			if moved++; moved > maxMovedFiles {
				continue
			}
		}
		if err := h.packWritten(ctx, c, rules); err != nil {
			return err
		}
	}
	return nil
}

func (h *History) packWritten(ctx context.Context, c *journal.Change, rules *filter) error {
	if v := &c.New; v.Kind != File || v.Kept != "" || v.Text != "" || v.Size > h.Policy.MaxFileBytes || h.store.Has(v.Hash) || c.Has(journal.Mixed) {
		return nil
	}
	if _, why := rules.topLeftOut(c.Path, false); !inDotGit(c.Path) && why != Absent {
		return nil
	}
	holds := func(st *unix.Stat_t) bool { return st != nil && journal.StampOf(st) == c.New.Stamp }
	before := h.roots.Stat(c.Path)
	if !holds(before) || h.secret(h.Rules, c.Path, before, func() []byte { return nil }) || c.From != "" && h.secret(h.Rules, c.From, nil, func() []byte { return nil }) {
		return nil
	}
	f, err := h.roots.Open(c.Path)
	if err != nil {
		return nil
	}
	v := c.New
	if err := h.packFile(ctx, c.Path, &v, f, h.Policy.MaxBytes/2); err != nil || !holds(h.roots.Stat(c.Path)) {
		return err
	}
	if c.New = v; c.Has(journal.ModeOnly) {
		c.Old.Hash = v.Hash
	}
	return nil
}

// packFile sets v.Hash, unless f would take the history past limit. It closes f.
func (h *History) packFile(ctx context.Context, path string, v *journal.Version, f *os.File, limit int64) (err error) {
	defer f.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return err
	}
	// It may have become one since it was kept.
	if h.secret(h.Rules, path, nil, func() []byte { return journal.Head(f) }) {
		v.Lost = Credential
		return nil
	}
	if room := st.Blocks * 512; h.bytes()+room > limit || st.Size-room > maxHoleBytes || room > reserveBytes && !journal.HasRoom(h.Dir, 2*room) {
		return nil
	}
	hash, err := h.store.PutFile(ctx, f, st.Size)
	if err == nil {
		v.Hash = hash
	}
	return err
}

// reserve sets room aside for ReleaseReserve, once the disk has plenty.
func (h *History) reserve() {
	name, size := h.path("reserve"), min(reserveBytes, h.Policy.MaxBytes/16)
	if _, err := os.Lstat(name); err == nil || !journal.HasRoom(h.Dir, 2*size) {
		return
	}
	if f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		// Without it, an undo on a full disk has to wait for the user to make room.
		_ = unix.Fallocate(int(f.Fd()), 0, 0, size)
		f.Close()
	}
}

// ReleaseReserve gives back the room that the history in dir has set aside, if
// its disk is full. That is enough for a session to start and an undo to run.
func ReleaseReserve(dir string) {
	if !journal.HasRoom(dir, reserveBytes/4) {
		_ = os.Remove(filepath.Join(dir, "reserve"))
	}
}
