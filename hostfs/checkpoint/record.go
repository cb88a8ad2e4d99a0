package checkpoint

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"realm/hostfs/checkpoint/internal/journal"
	"realm/spec"
)

// A record names this many of the paths that it changed, by this much of their ends.
const maxNamedPaths, maxNamedBytes = 3, 80

// Cause is why a record was made. The values are stored.
type Cause string

// The causes. What changed at any but ByCall and ByUndo is the user's work.
const (
	AtStart Cause = "start"
	ByCall  Cause = "call"
	ByHost  Cause = "host"
	Marked  Cause = "mark"
	ByUndo  Cause = "undo"
	// BeforeUndo numbers the state that an undo began from.
	BeforeUndo Cause = "before-undo"
	// AtPrompt begins a turn of an agent inside.
	AtPrompt Cause = "prompt"
)

// Call names what changed the workspace.
type Call = journal.Call

// Record is a step or a snapshot, as it is stored.
type Record struct {
	ID    int       `json:"id"`
	Cause Cause     `json:"kind"`
	Name  string    `json:"name,omitempty"`
	At    time.Time `json:"at"`
	Call
	Counts
	Paths []string `json:"paths,omitempty"`

	// A snapshot has a Tree and the Filter that it was taken under. Base is the
	// tree from which the changes led to Tree. It differs from the previous Tree
	// by what is no change, such as a refreshed index.
	Base   Hash `json:"base,omitzero"`
	Tree   Hash `json:"tree,omitzero"`
	Filter Hash `json:"cover,omitzero"`

	// A step has Changes, and Folders for what it keeps outside the pack.
	Changes Hash                     `json:"changes,omitzero"`
	Folders map[string]journal.Usage `json:"folders,omitempty"`
	// Cache says that it changed only what tools can make again.
	Cache bool `json:"cache,omitempty"`
	// Idle is for an agent's tool call that changed nothing.
	Idle bool `json:"idle,omitempty"`
	// Folded counts the steps that retention has joined into this one.
	Folded int `json:"folded,omitempty"`
	// Gap is set on a start when steps after it were dropped for room.
	Gap bool `json:"gap,omitempty"`

	// Running says that the step may still change more.
	Running bool `json:"-"`
	// step is set until the store holds it.
	step *journal.Step
}

func (r *Record) byCall() bool { return r.Cause == ByCall || r.Cause == ByUndo }

func (r *Record) hasTree() bool { return r.Tree != Hash{} }

func byID(a, b Record) int { return cmp.Compare(a.ID, b.ID) }

func (n note) applyTo(records []Record) []Record {
	// The stable sort leaves an added record ahead of the one that it replaces.
	all := slices.Concat(n.Add, records)
	slices.SortStableFunc(all, byID)
	all = slices.CompactFunc(all, func(a, b Record) bool { return a.ID == b.ID })
	return slices.DeleteFunc(all, func(r Record) bool { return slices.Contains(n.Drop, r.ID) })
}

// recordsOf returns a step's record, after that of the state before it, if it has one.
func recordsOf(l journal.Listed) (records []Record) {
	first := time.Unix(0, l.Info.First).UTC()
	if l.Info.Start != 0 && l.Info.Undoes != "" {
		records = append(records, Record{ID: l.Info.Start, Cause: BeforeUndo, At: first, Call: Call{Session: l.Info.Session, CallID: l.Info.CallID, Summary: l.Info.Summary}})
	} else if l.Info.Start != 0 {
		records = append(records, Record{ID: l.Info.Start, Cause: AtStart, At: first, Call: Call{Session: l.Info.Session}})
	}
	r := Record{ID: l.Info.ID, Cause: ByCall, At: first, Call: l.Info.Call, Idle: l.Idle, Running: l.Info.Ended == 0, step: l.Step}
	if r.Undoes != "" {
		r.Cause = ByUndo
	} else if l.Info.Mark == MarkPrompt {
		r.Cause = AtPrompt
	}
	// Only a step that has ended takes the time of its last change. A job that keeps writing
	// would otherwise always be the newest step, and so the one that undo reverts.
	if !r.Running {
		r.At = time.Unix(0, max(l.Info.First, l.Info.Last)).UTC()
	}
	if !l.Empty {
		records = append(records, r)
	}
	return records
}

// all returns the records, oldest first, with the steps that the store does not hold yet.
func (h *History) all() []Record {
	var n note
	for _, l := range h.journal.Steps() {
		n.Add = append(n.Add, recordsOf(l)...)
	}
	return n.applyTo(h.records)
}

func errNoHistory() error {
	return spec.Errorf(spec.NotFound, "this workspace has no checkpoints").
		WithHint("a session records what it changes, and `realmctl run` does with --checkpoint")
}

// find returns the index of the record with this id, or of the newest with this name.
func find(records []Record, ref string) (int, error) {
	for i, r := range slices.Backward(records) {
		if ref == r.Name || ref == strconv.Itoa(r.ID) {
			return i, nil
		}
	}
	return 0, spec.Errorf(spec.NotFound, "there is no step or checkpoint %.64q", ref).WithHint("see those that are kept with `realmctl history`")
}

// findStep is find for what a command or an undo did.
func findStep(records []Record, id int) (int, error) {
	i, err := find(records, strconv.Itoa(id))
	if err == nil && !records[i].byCall() && records[i].Cause != AtPrompt {
		err = spec.Errorf(spec.NotFound, "%d is a checkpoint of kind %s, and no step", id, records[i].Cause).
			WithHint("compare with it by `realmctl diff %d`, or return to it by `realmctl undo --to %[1]d`", id)
	}
	return i, err
}

// Listing is the history as it is shown.
type Listing struct {
	// Records are oldest first.
	Records []Record
	// LeftOut lists what the newest record does not hold.
	LeftOut []Note
	Bytes   int64
}

// List returns the records that changed something at or below paths, or all if
// there are none.
func (h *History) List(paths []string) (*Listing, error) {
	defer h.lock()()
	l := &Listing{Records: []Record{}}
	for _, r := range h.all() {
		if r.step != nil || len(paths) > 0 {
			changes, err := h.changesOf(&r)
			if err != nil {
				return nil, spec.Classify(err, spec.CheckpointFailed)
			}
			if len(paths) > 0 && !slices.ContainsFunc(changes, func(c journal.Change) bool { return touches(&c, paths) }) {
				continue
			}
			if r.step != nil {
				r.describeChanges(changes)
			}
		}
		l.Records = append(l.Records, r)
	}
	var err error
	if l.Bytes = h.bytes(); len(l.Records) > 0 && len(paths) == 0 {
		l.LeftOut, err = h.leftOut(&l.Records[len(l.Records)-1])
	}
	return l, err
}

// leftOut lists what a record does not hold, with what git ignores last.
func (h *History) leftOut(r *Record) (notes []Note, err error) {
	var ignored []Note
	if r.hasTree() {
		err = h.forest().walk("", top(r.Tree), func(path string, e Entry) bool {
			if e.Kind == Ignored {
				ignored = append(ignored, Note{path, e.Kind.String()})
			} else if e.Kind.LeftOut() {
				notes = append(notes, Note{path, e.Kind.String()})
			}
			return true
		})
	} else {
		var changes []journal.Change
		changes, err = h.changesOf(r)
		for i := range changes {
			if c := &changes[i]; c.Old.Lost != Absent {
				notes = append(notes, Note{c.Path, c.Old.Lost.String()})
			}
		}
	}
	if err != nil {
		return nil, spec.Classify(err, spec.CheckpointFailed)
	}
	return append(notes, ignored...), nil
}
