package journal

import (
	"os"
	"slices"
	"strconv"
	"time"
)

const (
	// maxEntries is where a step ends and its command goes on in another. Each
	// takes some 400 bytes of memory until the step is in the store.
	maxEntries = 1 << 20
	// A step follows this many files closely, and earns one more each
	// closeInterval: it watches for their close, and copies what they hold then.
	// The rest of a bulk of files is only looked at, a little later.
	closeFiles, closeInterval = 64, 50 * time.Millisecond
)

// Call names what changed the workspace.
type Call struct {
	Session string `json:"sessionId"`
	// CallID is that of the call's audit lines.
	CallID string `json:"callId,omitempty"`
	// Summary holds no secret and no content.
	Summary string `json:"summary,omitempty"`
	// By is the client, and after a slash the shell or agent inside.
	By string `json:"by,omitempty"`
	// Uncertain says that the changes may include the user's own.
	Uncertain bool `json:"uncertain,omitempty"`
	// Undoes is set for an undo, and tells the same request when it comes again.
	Undoes string `json:"undoes,omitempty"`
	// Reverts is the step, or ReturnsTo the checkpoint, of an undo that was given no paths.
	Reverts   int `json:"reverts,omitempty"`
	ReturnsTo int `json:"returnsTo,omitempty"`
	// Turn is the id of the prompt that an agent was working on.
	Turn int `json:"turn,omitempty"`
	// Unfinished is for an undo that was cut short.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Info describes a step.
type Info struct {
	Call
	// ID is 0 until the step is known to have changed something. Start is set in
	// a session's first such step and in an undo, and numbers the state before it.
	ID    int `json:"id,omitempty"`
	Start int `json:"start,omitempty"`
	// Mark is set for a prompt or a tool call, which is on record even if it changed nothing.
	Mark Mark `json:"mark,omitempty"`
	// First and Last are the Order of its first change and of its last.
	First int64 `json:"first"`
	Last  int64 `json:"last,omitempty"`
	// Ended is 0 while it runs.
	Ended int64 `json:"ended,omitempty"`
}

// entry is a Change while it is being made.
type entry struct {
	Change
	// step is nil once the entry has come to nothing.
	step  *Step
	index int
	// open says that New has only its Kind so far.
	open bool
	// busy counts the system calls under way on the path.
	busy int
	// followed says that New's content is to be copied.
	followed bool
	// wasHeld says that the file was found open for writing.
	wasHeld bool
	// inode is that of the file being written, if known, and oldCtime that of Old.
	inode    uint64
	oldCtime int64
	watch    *watch
}

// Step is the changes of one call, job or command tree.
type Step struct {
	// Key names its folder.
	Key string

	j      *Journal
	source *Source
	info   Info
	// leader is the top of its command tree, or zero.
	leader processID
	// pauses says that it ends when it has been quiet for a while.
	pauses   bool
	classify *Classifier

	// entries has nil for those that came to nothing, and count the others.
	entries  []*entry
	count    int
	unsealed []*entry
	// changes takes the place of entries once the step is complete.
	changes  []Change
	complete bool

	// followed counts the files that it has followed closely.
	followed int
	// prepared has the copies that slow work made ahead of a change, and names
	// the workspace's files that have more than one.
	prepared map[string]prepared
	names    map[uint64][]string
	// noRoomFor is the least size for which no room could be made, or 0.
	noRoomFor int64
	files     int

	log       *os.File
	logged    int64
	unwritten []byte
}

func (j *Journal) newStep(source *Source, call Call) *Step {
	first := j.now()
	s := &Step{Key: strconv.FormatInt(first, 36), j: j, source: source, info: Info{Call: call, First: first}, classify: j.Roots.Classifier()}
	j.steps = append(j.steps, s)
	s.logInfo()
	j.keepTicking()
	return s
}

func (s *Step) running() bool { return s != nil && s.info.Ended == 0 }

// add starts an entry, which is the path's latest unless it is a ref's.
func (s *Step) add(c Change) *entry {
	c.Order = s.j.now()
	e := &entry{Change: c, step: s, index: len(s.entries)}
	if s.entries, s.count = append(s.entries, e), s.count+1; !c.Has(OfRef) {
		s.j.latest[c.Path] = e
	}
	return e
}

// reopen says that e's path is about to hold something new of this kind.
func (e *entry) reopen(kind Kind) {
	if !e.open {
		e.step.discard(&e.New)
		e.step.unsealed = append(e.step.unsealed, e)
	}
	e.open, e.New = true, Version{Kind: kind}
}

// drop forgets an entry that has come to nothing.
func (e *entry) drop() {
	s := e.step
	if s == nil {
		return
	}
	s.j.closes.remove(e)
	e.release()
	s.logDrop(e)
	s.discard(&e.Old)
	s.discard(&e.New)
	s.entries[e.index], s.count, e.step, e.open = nil, s.count-1, nil, false
}

// release has the path's next change start another entry.
func (e *entry) release() {
	if e.step != nil && e.step.j.latest[e.Path] == e {
		delete(e.step.j.latest, e.Path)
	}
}

// mayFollow reports whether the step can afford to follow one more file closely.
func (s *Step) mayFollow(path string) bool {
	earned := int(time.Duration(s.j.order-s.info.First) / closeInterval)
	if s.followed = max(s.followed, earned); s.followed >= earned+closeFiles || namesCache(path) {
		return false
	}
	s.followed++
	return true
}

// end ends the step while its caller waits, so it seals only a few entries. Later ticks
// seal the rest, and the files that are still open for writing.
func (s *Step) end() {
	if !s.running() {
		return
	}
	s.info.Ended = time.Now().UnixNano()
	s.sealSome(2 * closeFiles)
	s.logInfo()
	s.advance()
}

// advance numbers a step that has changed something, and completes one that has
// nothing left to wait for.
func (s *Step) advance() {
	if s.complete {
		return
	}
	s.unsealed = slices.DeleteFunc(s.unsealed, func(e *entry) bool { return !e.open })
	if j := s.j; s.info.ID == 0 && (s.info.Mark != "" || s.changedSomething()) {
		if apart := s.source == nil || s.info.Undoes != ""; apart || !j.started {
			j.LastID++
			j.started, s.info.Start = j.started || !apart, j.LastID
		}
		j.LastID++
		s.info.ID = j.LastID
		s.logInfo()
	}
	if s.flush(); s.running() || len(s.unsealed) > 0 || slices.ContainsFunc(s.entries, func(e *entry) bool { return e != nil && e.busy > 0 }) {
		return
	}
	s.changes = make([]Change, 0, s.count)
	for _, e := range s.entries {
		if e != nil {
			e.release()
			s.changes = append(s.changes, e.Change)
		}
	}
	s.log.Close()
	s.complete, s.entries, s.names, s.classify, s.log = true, nil, nil, nil, nil
	if len(s.j.latest) == 0 {
		// A map never shrinks.
		s.j.latest = map[string]*entry{}
	}
	// A step that ends with no change is removed, unless it bears a mark or the number of
	// its session's start, which must stay on record.
	if s.count > 0 || s.info.Start != 0 || s.info.Mark != "" {
		s.j.Completed()
		return
	}
	s.j.steps = slices.DeleteFunc(s.j.steps, func(other *Step) bool { return other == s })
	s.j.removeFolder(s.Key)
}

// changedSomething does not count a file that may only have been opened.
func (s *Step) changedSomething() bool {
	return slices.ContainsFunc(s.entries, func(e *entry) bool {
		if e == nil || e.busy > 0 {
			return false
		}
		if !e.open || e.Old.Kind != File {
			return true
		}
		st := s.j.Roots.Stat(e.Path)
		return !e.Old.describes(st) || st.Ctim.Nano() != e.oldCtime
	})
}

// Changes returns what the step has done so far, oldest first. Those of a
// complete step are the caller's to update, one caller at a time.
func (s *Step) Changes() []Change {
	s.j.mu.Lock()
	defer s.j.mu.Unlock()
	if s.complete {
		return s.changes
	}
	changes := make([]Change, 0, s.count)
	for _, e := range s.entries {
		if e == nil {
			continue
		}
		c := e.Change
		if e.open {
			if p, err := s.j.Roots.At(e.Path); err == nil {
				c.New = VersionOf(p)
				p.Close()
			}
		}
		changes = append(changes, c)
	}
	return changes
}
