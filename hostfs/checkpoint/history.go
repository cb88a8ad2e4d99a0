// Package checkpoint keeps the history of a workspace outside it, shows what changed,
// and takes changes back. A [Record] is of one of two kinds:
//
//   - A step holds exactly one call's changes. The write gate tells package journal of
//     each before it is made, and pack.go later moves the finished step into package
//     store.
//   - A snapshot holds the whole tree (scan.go). It is taken for `realmctl
//     checkpoint`, and around each call of a session without the gate (account.go).
//
// An undo first reverts changes in a view of the workspace that is only in memory
// (plan.go), and then makes the disk match it (restore.go).
//
// The package trusts its store, and nothing in the workspace: it follows no link there,
// runs no git, and restores only through hostfs.
package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/checkpoint/internal/journal"
	"realm/hostfs/checkpoint/internal/store"
	"realm/hostfs/watch"
	"realm/spec"
	"realm/spec/change"
)

// Options say whose history it is.
type Options struct {
	// Dir holds the store. One History uses it at a time.
	Dir     string
	Session string
	Policy  spec.Checkpoints
	Rules   *spec.Rules
	// GitDir is the policy's, for a git folder outside the workspace.
	GitDir string
	// Secret knows the credentials that Rules cannot, such as the file behind a
	// link. st may be nil.
	Secret func(hostPath string, st *unix.Stat_t) bool

	// step runs before each change to a disk. Tests fail or die in it.
	step func() error
}

// History is a workspace's steps and snapshots. It is safe for concurrent use.
type History struct {
	Options
	roots   journal.Roots
	root    *os.File
	journal *journal.Journal
	packer  packer

	// mu guards the rest, and is held for the length of a scan, a diff or an
	// undo. It is taken by lock, and before the journal's own.
	mu      sync.Mutex
	store   *store.Store
	records []Record
	// compacted is the store's size when it last held no garbage.
	compacted int64
	// indexed is the store's number of objects when it last held no garbage, or when it was
	// opened.
	indexed int

	// The rest is for snapshots. base is the tree up to which changes have been
	// accounted for, and storedBase what it was at the last commit.
	base, storedBase Hash
	// begun says that this session's calls take snapshots, and started that it
	// has its first.
	begun, started bool
	running        []*Span
	marker         *os.File
	// orphan is a call that was running when the last shim died.
	orphan *Call

	filter  *filter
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

// Open reads a workspace's history. It looks at the workspace only if the last
// shim was killed in a step.
func Open(w *hostfs.Workspace, o Options) (_ *History, err error) {
	if o.step == nil {
		o.step = func() error { return nil }
	}
	if o.Secret == nil {
		o.Secret = func(string, *unix.Stat_t) bool { return false }
	}
	h := &History{Options: o, roots: journal.Roots{Work: w}, linked: map[string]bool{}}
	h.packer.wake, h.packer.quit = make(chan struct{}, 1), make(chan struct{})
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
	h.packer.done.Go(h.packWhenIdle)
	return h, nil
}

func (h *History) load(notes [][]byte) (err error) {
	for _, data := range notes {
		var n note
		if err := json.Unmarshal(data, &n); err != nil {
			return err
		}
		h.apply(n)
	}
	h.base, h.compacted, h.indexed = h.storedBase, h.store.FirstBytes(), h.store.Len()
	if h.root, err = h.roots.Work.OpenRoot(); err != nil {
		return err
	}
	if common := spec.CommonGitDir(h.GitDir); h.GitDir != "" && !spec.Within(common, h.roots.Work.Root()) {
		if h.roots.Git, err = hostfs.Bind(common); err != nil {
			return err
		}
	}
	h.readMarker()
	o := journal.Options{
		Dir: h.path("steps"), Session: h.Session, Roots: h.roots, Rules: h.journalRules(), Store: h.store,
		Committed: map[string]journal.Usage{}, MakeRoom: h.makeRoom, Completed: h.packer.poke, Step: h.step,
	}
	for _, r := range h.records {
		maps.Copy(o.Committed, r.Folders)
		if o.LastID = r.ID; r.At.After(o.LastAt) {
			o.LastAt = r.At
		}
	}
	h.journal, err = journal.Open(o)
	return err
}

func (h *History) journalRules() journal.Rules {
	rules, exclude, excludes := h.Rules, matcher("", h.Policy.Exclude...), len(h.Policy.Exclude) > 0
	return journal.Rules{
		MaxBytes: h.Policy.MaxBytes,
		Excluded: func(path string, isDir bool) bool {
			return excludes && path != "" && path != self && path[0] != '/' && exclude.MatchPath(path, isDir)
		},
		Secret: func(path string, st *unix.Stat_t, head func() []byte) bool { return h.secret(rules, path, st, head) },
	}
}

// secret reports whether a file must be neither stored nor shown.
func (h *History) secret(rules *spec.Rules, path string, st *unix.Stat_t, head func() []byte) bool {
	v := rules.Credential(strings.TrimPrefix(path, "/"), false, head)
	return v.Denied && !v.Installed(path) || h.Secret(h.roots.HostPath(path), st)
}

// Before implements change.Journal.
func (h *History) Before(c *change.Change) (first func(), done func(made bool)) {
	return h.journal.Before(c)
}

func (h *History) path(name string) string { return filepath.Join(h.Dir, name) }

// bytes is the room that the whole history takes.
func (h *History) bytes() int64 { return h.store.Bytes() + h.journal.Bytes() }

// Reconfigure applies a policy that was read again. Git's ignore rules stay as they were.
func (h *History) Reconfigure(policy spec.Checkpoints, rules *spec.Rules) {
	defer h.lock()()
	if h.Policy, h.Rules = policy, rules; h.filter != nil {
		h.setFilter(decodeFilter(policy, h.filter.encode()))
	}
	h.journal.SetRules(h.journalRules())
}

// Close must come last.
func (h *History) Close() error {
	h.journal.Close()
	close(h.packer.quit)
	unlock := h.lock()
	// The session is ending, so packing gets little time. Nothing is lost: a file that is
	// not packed stays in the journal's folder, and a step that is not committed stays in
	// its log.
	ctx, cancel := context.WithTimeout(context.Background(), closingTime)
	defer cancel()
	_ = h.pack(ctx, packWhatFits)
	unlock()
	h.packer.done.Wait()
	return errors.Join(h.saveSeen(), h.release())
}

func (h *History) release() error {
	h.unwatch()
	h.root.Close()
	h.marker.Close()
	if h.roots.Git != nil {
		_ = h.roots.Git.Close()
	}
	return h.store.Close()
}

// note is what one commit adds to the store's journal.
type note struct {
	// Add also replaces a record that has the same id.
	Add  []Record `json:"add,omitempty"`
	Drop []int    `json:"drop,omitempty"`
	// Base is the newest snapshot, if no record has it.
	Base Hash `json:"base,omitzero"`
}

func (h *History) apply(n note) {
	h.records = n.applyTo(h.records)
	for _, r := range n.Add {
		h.storedBase = cmp.Or(r.Tree, h.storedBase)
	}
	h.storedBase = cmp.Or(n.Base, h.storedBase)
}

// commit stores a note, and drops what is past retention.
func (h *History) commit(n note) error {
	all := n.applyTo(h.records)
	if err := h.expire(all, &n); err != nil {
		return err
	}
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	if err := h.store.Commit(data); err != nil {
		return err
	}
	if len(h.records) == 0 {
		h.compacted, h.indexed = h.store.Bytes(), h.store.Len()
	}
	h.apply(n)
	h.removeFolders(all)
	h.reserve()
	return nil
}

// removeFolders deletes what only dropped records kept in the journal's folder.
func (h *History) removeFolders(before []Record) {
	kept := map[string]journal.Usage{}
	for _, r := range h.records {
		maps.Copy(kept, r.Folders)
	}
	for _, r := range before {
		for key, usage := range r.Folders {
			if _, ok := kept[key]; !ok && usage != (journal.Usage{}) {
				h.journal.Remove(key)
			}
		}
	}
}

// abandon goes back to the last commit, so that a full disk gets its room back.
func (h *History) abandon() {
	h.store.Abandon()
	h.current, h.base = false, h.storedBase
}

func (h *History) failed(err error) error {
	if err == nil {
		return nil
	}
	h.abandon()
	return spec.Errorf(spec.CheckpointFailed, "cannot take a checkpoint: %w", err)
}

// stamped numbers a record that is no step.
func (h *History) stamped(r Record) Record {
	r.ID, r.At = h.journal.NextID(), time.Now().UTC()
	return r
}
