package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"realm/hostfs/gitdir"
	"realm/spec"
)

// The files that last between sessions. Each name ends in its format's version.
const (
	// movedFile lists, each ended by a NUL, the credentials that were moved to
	// where no rule would hide them, such as into node_modules.
	movedFile = "moved-1"
	// noticesFile holds what happened after a session's last call.
	noticesFile = "notices-1.json"
	// madeList holds the madeRecords.
	madeList = "made-1.json"
	// commitsFile is gitdir.Ownership's.
	commitsFile = "commits-1"
)

// madeRecord is a madeFile as it is stored. A device's number can change at a
// restart, so that of the path's file is taken instead.
type madeRecord struct {
	Path     []byte `json:"path"`
	Inode    uint64 `json:"inode"`
	Born     int64  `json:"born"`
	Modified int64  `json:"modified"`
	Size     uint64 `json:"size"`
}

// load passes a file to parse, unless there is none. To go on without one that
// is there could expose a credential.
func (g *Guard) load(name string, parse func([]byte) error) error {
	data, err := os.ReadFile(g.options.Memory + name)
	if err == nil {
		err = parse(data)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return spec.Errorf(spec.StateUnusable, "cannot read what the last session noted of this workspace's paths: %w", err).
		WithHint("make %s readable again, or look at it and then remove it", g.options.Memory+name)
}

// storing orders the writers of one temporary name.
var storing sync.Mutex

func (g *Guard) store(name string, data []byte) error {
	if g.options.Memory == "" {
		return nil
	}
	storing.Lock()
	defer storing.Unlock()
	path := g.options.Memory + name
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// recall runs before any other use of the guard.
func (g *Guard) recall() (err error) {
	if g.options.Memory == "" {
		g.ownership, err = gitdir.OpenOwnership("")
		return err
	}
	if g.ownership, err = gitdir.OpenOwnership(g.options.Memory + commitsFile); err != nil {
		return spec.Classify(err, spec.StateUnusable)
	}
	if err := errors.Join(g.load(movedFile, g.recallMoved), g.load(madeList, g.recallMade)); err != nil {
		return err
	}
	return g.load(noticesFile, func(data []byte) error {
		if err := json.Unmarshal(data, &g.calls.anyone.notices); err != nil {
			return err
		}
		return os.Remove(g.options.Memory + noticesFile)
	})
}

func (g *Guard) recallMoved(data []byte) error {
	for path := range strings.SplitSeq(string(data), "\x00") {
		if _, err := os.Lstat(path); path != "" && !errors.Is(err, fs.ErrNotExist) {
			g.credentials.moved[path] = true
		}
	}
	return nil
}

func (g *Guard) recallMade(data []byte) error {
	var records []madeRecord
	err := json.Unmarshal(data, &records)
	for _, r := range records {
		var st unix.Stat_t
		if unix.Lstat(string(r.Path), &st) == nil {
			g.credentials.made[identity{st.Dev, r.Inode, r.Born}] = madeFile{path: string(r.Path), stamp: stamp{r.Modified, r.Size}}
		}
	}
	return err
}

// rememberMoved needs mu.
func (g *Guard) rememberMoved(path string) {
	cs := &g.credentials
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.moved[path] {
		return
	}
	cs.moved[path] = true
	if err := g.store(movedFile, []byte(strings.Join(slices.Sorted(maps.Keys(cs.moved)), "\x00")+"\x00")); err != nil {
		delete(cs.moved, path)
		g.postponed[path], g.failure = true, fmt.Errorf("cannot record that a credential was moved: %w", err)
	}
}

// rememberMade may fail without harm: a file that it leaves out is hidden.
func (g *Guard) rememberMade() error {
	lasting, changed := g.lastingMade()
	if !changed {
		return nil
	}
	records := []madeRecord{}
	for id, m := range lasting {
		records = append(records, madeRecord{[]byte(m.path), id.ino, id.born, m.stamp.modified, m.stamp.size})
	}
	return g.storeJSON(madeList, records)
}

func (g *Guard) rememberNotices() error {
	if untold := g.Notices(0); len(untold) > 0 {
		return g.storeJSON(noticesFile, untold)
	}
	return nil
}

func (g *Guard) storeJSON(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return g.store(name, data)
}
