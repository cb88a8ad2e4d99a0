package egress

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"realm/spec"
)

const (
	// A ledger writes linesPerWindow allowed decisions and as many denied ones
	// in each window. It counts the rest, for up to tallied destinations by name.
	window         = time.Minute
	linesPerWindow = 600
	tallied        = 100
	// remembered is how many refused destinations the user can be offered.
	remembered = 100
	// noticesPerCall keeps a scan from burying a command's own output.
	noticesPerCall = 10
)

// Refusal is a destination that a grant would open.
type Refusal struct {
	Lift  spec.EgressEntry
	Count int
	Last  time.Time
}

// Ledger keeps account of decisions in bounded space, however many a command
// provokes. It is safe for concurrent use.
type Ledger struct {
	write func(d Decision, count int) error
	// particular counts the watchers from WatchCall. Without any, Record skips the slow Decision.Asker.
	particular atomic.Int32

	mu sync.Mutex
	// closing ends the window, and is nil between windows.
	closing  *time.Timer
	books    [2]book
	refusals []Refusal
	watchers map[*Watcher]struct{}
}

// book is one window's account of either the allowed or the denied, so that a
// flood of one kind does not hide the other.
type book struct {
	lines   int
	tallies []tally
}

type tally struct {
	Decision
	count int
}

// Watcher gathers the denials that one command's caller is to hear of.
type Watcher struct {
	// ledger's lock guards the rest.
	ledger  *Ledger
	notices []spec.Notice
	more    bool
	// call, if set, makes the watcher skip denials that are known to come from another call's processes.
	call uint64
}

// NewLedger returns a ledger whose lines go to write, which is called under a
// lock. count is how many decisions the line stands for.
func NewLedger(write func(d Decision, count int) error) *Ledger {
	return &Ledger{write: write, watchers: map[*Watcher]struct{}{}}
}

// Record is a Config's Record.
func (l *Ledger) Record(d Decision) error {
	var asker uint64
	if d.Asker != nil && !d.Quiet && l.particular.Load() > 0 {
		asker = d.Asker()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := &l.books[0]
	if d.Denial != nil {
		b = &l.books[1]
	}
	if d.Denial != nil && !d.Quiet {
		l.remember(d.Lift)
		for w := range l.watchers {
			if w.call == 0 || asker == 0 || asker == w.call {
				w.hear(d.Denial)
			}
		}
	}
	if l.closing == nil {
		l.closing = time.AfterFunc(window, l.Flush)
	}
	if b.lines >= linesPerWindow {
		b.count(d)
		return nil
	}
	// Count only lines that were written. Past linesPerWindow a decision passes with no write,
	// so counting failures would let a command get through a broken log by retrying.
	err := l.write(d, 1)
	if err == nil {
		b.lines++
	}
	return err
}

// Notify is a Config's Notify. Only the watchers hear of it.
func (l *Ledger) Notify(failure *spec.Error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := range l.watchers {
		w.hear(failure)
	}
}

func (b *book) count(d Decision) {
	same := func(t tally) bool {
		return t.Via == d.Via && t.To == d.To && t.Injected == d.Injected && slices.Equal(t.Lent, d.Lent)
	}
	if len(b.tallies) >= tallied && !slices.ContainsFunc(b.tallies, same) {
		rest := Decision{}
		if d.Denial != nil {
			rest.Denial = spec.Errorf(spec.EgressDenied, "further destinations were refused")
		}
		d = rest
	}
	if i := slices.IndexFunc(b.tallies, same); i >= 0 {
		b.tallies[i].count++
	} else {
		b.tallies = append(b.tallies, tally{d, 1})
	}
}

// Flush ends the window, and writes what was only counted.
func (l *Ledger) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing != nil {
		l.closing.Stop()
	}
	for _, t := range append(l.books[0].tallies, l.books[1].tallies...) {
		// These decisions have taken effect, so an error can refuse nothing. If the log stays
		// broken, Record refuses the next connection.
		_ = l.write(t.Decision, t.count)
	}
	l.closing, l.books = nil, [2]book{}
}

func (l *Ledger) remember(lift *spec.EgressEntry) {
	if lift == nil {
		return
	}
	refusal := Refusal{Lift: *lift, Count: 1, Last: time.Now().UTC()}
	if i := slices.IndexFunc(l.refusals, func(r Refusal) bool { return r.Lift.Endpoint() == lift.Endpoint() }); i >= 0 {
		refusal.Count += l.refusals[i].Count
		l.refusals = slices.Delete(l.refusals, i, i+1)
	}
	l.refusals = slices.Insert(l.refusals[:min(len(l.refusals), remembered-1)], 0, refusal)
}

// Refusals returns what was refused, the latest first.
func (l *Ledger) Refusals() []Refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.refusals)
}

// Watch gathers denials from now until Stop.
func (l *Ledger) Watch() *Watcher { return l.WatchCall(0) }

// WatchCall is Watch without the denials of other calls' processes.
func (l *Ledger) WatchCall(call uint64) *Watcher {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &Watcher{ledger: l, call: call}
	if call != 0 {
		l.particular.Add(1)
	}
	l.watchers[w] = struct{}{}
	return w
}

// Stop gathers no more. It can be repeated, and Take still works.
func (w *Watcher) Stop() {
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	if _, watching := w.ledger.watchers[w]; watching && w.call != 0 {
		w.ledger.particular.Add(-1)
	}
	delete(w.ledger.watchers, w)
}

// Take returns the denials since the last Take, each once.
func (w *Watcher) Take() []spec.Notice {
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	notices := w.notices
	if w.more {
		notices = append(notices, spec.Notice{Kind: "egress", Message: "further destinations were refused", Hint: "the user can see them with `realmctl allow --denied`"})
	}
	w.notices, w.more = nil, false
	return notices
}

func (w *Watcher) hear(denial *spec.Error) {
	switch notice := (spec.Notice{Kind: "egress", Message: denial.Error(), Hint: denial.Hint}); {
	case slices.Contains(w.notices, notice):
	case len(w.notices) < noticesPerCall:
		w.notices = append(w.notices, notice)
	default:
		w.more = true
	}
}
