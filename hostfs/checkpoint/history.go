// Package checkpoint keeps past states of a workspace outside it, shows how
// they differ, and brings them back. It trusts its store, and nothing in the
// workspace: it follows no link there, runs no git, and restores only through
// hostfs.
package checkpoint

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/store"
	"realm/hostfs/watch"
	"realm/spec"
)

// Cause is why a checkpoint was taken. The values are stored.
type Cause string

// The causes. What changed at any but ByCall and ByUndo is the user's work.
const (
	AtStart    Cause = "start"
	ByCall     Cause = "call"
	ByHost     Cause = "host"
	Marked     Cause = "mark"
	BeforeUndo Cause = "before-undo"
	ByUndo     Cause = "undo"
)

// Call names what changed the workspace.
type Call struct {
	Session string `json:"sessionId"`
	// CallID is that of the call's audit lines.
	CallID string `json:"callId,omitempty"`
	// Summary holds no secret and no content.
	Summary string `json:"summary,omitempty"`
	// Uncertain says that the user had time to edit on the host meanwhile.
	Uncertain bool `json:"uncertain,omitempty"`
}

// Record is a checkpoint, as it is stored.
type Record struct {
	ID    int       `json:"id"`
	Cause Cause     `json:"kind"`
	Name  string    `json:"name,omitempty"`
	At    time.Time `json:"at"`
	Call
	Counts
	// Base is the tree from which the changes led to Tree. It differs from the
	// previous Tree by what is no change, such as a refreshed index.
	Base  Hash `json:"base"`
	Tree  Hash `json:"tree"`
	Cover Hash `json:"cover"`
	// Goal is the tree that the undo which follows is to restore from.
	Goal Hash `json:"goal,omitzero"`
}

func (r *Record) byCall() bool { return r.Cause == ByCall || r.Cause == ByUndo }

// note is what one commit adds to the journal.
type note struct {
	Add  []Record `json:"add,omitempty"`
	Drop []int    `json:"drop,omitempty"`
}

// Options say whose history it is.
type Options struct {
	// Dir holds the store. One History uses it at a time.
	Dir     string
	Session string
	Policy  spec.Checkpoints
	Rules   *spec.Rules

	// step runs before each change to a disk. Tests fail or die in it.
	step func() error
}

// History is a workspace's checkpoints. It is safe for concurrent use.
type History struct {
	Options
	workspace *hostfs.Workspace
	root      *os.File

	// mu guards the rest, and is held for the length of a scan or a restore.
	mu      sync.Mutex
	store   *store.Store
	records []Record
	// base is the tree up to which changes have been accounted for.
	base Hash
	// compacted is the store's size when it last held no garbage.
	compacted int64
	// indexed is its number of objects then, or when it was opened.
	indexed int

	// begun says that this session has its own cover, and started that it has
	// its first record.
	begun, started bool
	running        []*Span
	marker         *os.File
	// orphan is a call that was running when the last shim died.
	orphan *Call

	cover   *cover
	watcher *watch.Watcher
	watched *watch.Tree
	cursor  *watch.Cursor
	// seen is the last scan's outcome, and current says that events tell all that has happened since.
	seen    *node
	current bool
	// linked has the files with more than one name.
	linked map[string]bool
	// uncached counts the files read since the cache was written.
	uncached int64
}

// Open reads a workspace's history. It does not look at the workspace yet.
func Open(w *hostfs.Workspace, o Options) (_ *History, err error) {
	if o.step == nil {
		o.step = func() error { return nil }
	}
	h := &History{Options: o, workspace: w, linked: map[string]bool{}}
	var loading sync.WaitGroup
	defer loading.Wait()
	loading.Go(func() { h.seen = loadCache(h.path("stamps")) })
	var notes [][]byte
	if h.store, notes, err = store.Open(o.Dir, o.step); err == nil {
		if err = h.load(notes); err != nil {
			_ = h.release()
		}
	}
	if err != nil {
		return nil, spec.Errorf(spec.CheckpointFailed, "cannot open the checkpoints: %w", err).
			WithHint("check the free space; or run `realmctl down` and move %s away to start a new history", o.Dir)
	}
	return h, nil
}

func (h *History) load(notes [][]byte) (err error) {
	for _, data := range notes {
		var n note
		if err := json.Unmarshal(data, &n); err != nil {
			return err
		}
		h.records = n.applyTo(h.records)
	}
	if len(h.records) > 0 {
		h.base = h.last().Tree
	}
	h.compacted, h.indexed = h.store.FirstBytes(), h.store.Len()
	if h.root, err = h.workspace.OpenRoot(); err != nil {
		return err
	}
	return h.openMarker()
}

func (n note) applyTo(records []Record) []Record {
	return slices.DeleteFunc(slices.Concat(records, n.Add), func(r Record) bool { return slices.Contains(n.Drop, r.ID) })
}

func (h *History) path(name string) string { return filepath.Join(h.Dir, name) }

func (h *History) last() *Record { return &h.records[len(h.records)-1] }

// Reconfigure applies a policy that was read again. Git's ignore rules stay as they were.
func (h *History) Reconfigure(policy spec.Checkpoints, rules *spec.Rules) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Policy, h.Rules = policy, rules; h.cover != nil {
		h.setCover(decodeCover(policy, h.cover.encode()))
	}
}

// Close must come last.
func (h *History) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var err error
	if h.current && h.uncached > 0 {
		err = saveCache(h.path("stamps"), h.seen)
	}
	return errors.Join(err, h.release())
}

func (h *History) release() error {
	h.unwatch()
	h.root.Close()
	h.marker.Close()
	return h.store.Close()
}

// commit stores records, which it numbers, and drops those past retention.
func (h *History) commit(records ...Record) (Record, error) {
	cover, err := h.store.Put(h.cover.encode())
	if err != nil {
		return Record{}, err
	}
	id := 0
	if len(h.records) > 0 {
		id = h.last().ID
	}
	for i := range records {
		r := &records[i]
		r.ID, r.At, r.Cover = id+1+i, time.Now().UTC(), cover
	}
	n := note{Add: records}
	n.Drop = expired(n.applyTo(h.records), h.Policy.Keep)
	data, err := json.Marshal(n)
	if err != nil {
		return Record{}, err
	}
	if err := h.store.Commit(data); err != nil {
		return Record{}, err
	}
	h.records = n.applyTo(h.records)
	if h.base = h.last().Tree; id == 0 {
		h.compacted, h.indexed = h.store.Bytes(), h.store.Len()
	}
	return *h.last(), nil
}

// failed goes back to the last commit, so that a full disk gets its room back,
// and classes err.
func (h *History) failed(err error) error {
	if err == nil {
		return nil
	}
	h.store.Abandon()
	h.current, h.base = false, Hash{}
	if len(h.records) > 0 {
		h.base = h.last().Tree
	}
	return spec.Errorf(spec.CheckpointFailed, "cannot take a checkpoint: %w", err)
}

// find returns the index of the checkpoint with this id, or the newest with this name.
func (h *History) find(ref string) (int, error) {
	for i, r := range slices.Backward(h.records) {
		if ref == r.Name || ref == strconv.Itoa(r.ID) {
			return i, nil
		}
	}
	return 0, spec.Errorf(spec.NotFound, "there is no checkpoint %.64q", ref).WithHint("see those that are kept with `realmctl history`")
}

// Records returns the checkpoints, oldest first, and the size of their content.
func (h *History) Records() ([]Record, int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.records), h.store.Bytes()
}

// LeftOut lists what a checkpoint does not hold, with what git ignores last.
func (h *History) LeftOut(r Record) ([]Note, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var notes, ignored []Note
	err := h.forest().walk("", top(r.Tree), func(path string, e Entry) bool {
		if e.Kind == Ignored {
			ignored = append(ignored, Note{path, e.Kind.String()})
		} else if e.Kind.leftOut() {
			notes = append(notes, Note{path, e.Kind.String()})
		}
		return true
	})
	return append(notes, ignored...), err
}
