package fork

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
)

// ledger records what has been accepted, so that a later accept starts from there.
//
// An accept writes its receipts before it touches the workspace, and marks them
// sure afterwards; an undo takes that mark away. A receipt that is not sure counts
// only if the workspace shows its change. So a kill or an undo never makes work
// pass for accepted.
type ledger struct {
	dir string
	// receipts has each key's, oldest first. A branch's key is made by branchKey.
	receipts map[string][]*receipt
}

type receipt struct {
	Key []byte `json:"key"`
	// Theirs is the fork's version that was accepted. For a branch, its Blob is the commit.
	Theirs version `json:"theirs"`
	// Result is what that put At a path in the workspace, or on a branch.
	Result version `json:"result"`
	At     []byte  `json:"at"`
	// From is the file that it renames, with the user's edits. Until that is gone, the change is not whole.
	From []byte `json:"from,omitempty"`
	// StartSum is that of a starting point which was not hashed, as the accept found it
	// in the workspace. An undo brings back the content, and not the time.
	StartSum string `json:"startSum,omitempty"`
	// Sure vouches for all of Theirs, and so for the key's earlier receipts too.
	Sure bool `json:"sure"`
}

func readLedger(dir string) (*ledger, error) {
	var all []*receipt
	if err := readJSON(filepath.Join(dir, ledgerFile), &all); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l := &ledger{dir, map[string][]*receipt{}}
	l.add(all...)
	return l, nil
}

func (l *ledger) add(receipts ...*receipt) {
	for _, r := range receipts {
		l.receipts[string(r.Key)] = append(l.receipts[string(r.Key)], r)
	}
}

func (l *ledger) save() error {
	all := []*receipt{}
	for _, key := range slices.Sorted(maps.Keys(l.receipts)) {
		all = append(all, l.receipts[key]...)
	}
	data, _ := json.Marshal(all)
	return writeWhole(filepath.Join(l.dir, ledgerFile), data)
}

// Undone tells the fork in dir that an undo changed the workspace at and below paths.
// It must not run beside an accept.
func Undone(dir string, paths []string) error {
	l, err := readLedger(dir)
	if err != nil {
		return err
	}
	undone, changed := setOf(paths), false
	for key, receipts := range l.receipts {
		// A branch may lie outside the workspace, or be packed, so any undo has it looked at again.
		if isBranchKey(key) || slices.ContainsFunc(receipts, func(r *receipt) bool { return undone.includes(string(r.At)) }) {
			for _, r := range receipts {
				r.Sure, changed = false, changed || r.Sure
			}
		}
	}
	if !changed {
		return nil
	}
	return l.save()
}

// pathSet holds files and folders.
type pathSet map[string]bool

func setOf(paths []string) pathSet {
	set := pathSet{}
	for _, path := range paths {
		set[filepath.Clean(path)] = true
	}
	return set
}

// includes reports whether path is in the set, or lies below one that is.
func (s pathSet) includes(path string) bool {
	for at := range upwards(path) {
		if s[at] {
			return true
		}
	}
	return s["."]
}

// addWithFolders adds path, and the folders that lead to it.
func (s pathSet) addWithFolders(path string) {
	for at := range upwards(path) {
		if s[at] {
			return
		}
		s[at] = true
	}
}

// base returns the version of key from which the fork's changes count. An undo can
// take back one accept and leave a later one, so that may be a version that the fork never had.
func (f *Fork) base(key, path string) (file, error) {
	base, receipts := file{version: f.start[key], path: path}, f.ledger.receipts[key]
	for _, r := range receipts {
		base.Sum = cmp.Or(base.Sum, r.StartSum)
	}
	for i, r := range slices.Backward(receipts) {
		if r.Sure {
			base.version, receipts = r.Theirs, receipts[i+1:]
			break
		}
	}
	previous := base
	for _, r := range receipts {
		theirs := file{version: r.Theirs, path: path}
		whole, err := f.shows(r, base, key != path)
		if whole {
			// If an accept saves this, later edits of the user's no longer put it in doubt.
			base, r.Sure = theirs, true
		} else if err == nil && !previous.same(base.version) {
			base, err = f.withOwnChange(r, base, previous, key != path)
		}
		if err != nil {
			return base, err
		}
		previous = theirs
	}
	return base, nil
}

// withOwnChange adds to base what r brought beyond the previous receipt, if the workspace shows that.
func (f *Fork) withOwnChange(r *receipt, base, previous file, isFolder bool) (file, error) {
	if shown, err := f.shows(r, previous, isFolder); !shown || err != nil {
		return base, err
	}
	merged, conflict, err := f.merge(previous, base, file{version: r.Theirs, path: base.path})
	if conflict != "" {
		return base, err
	}
	return merged, err
}

// shows reports whether the workspace has the change that r led to from before.
func (f *Fork) shows(r *receipt, before file, isFolder bool) (bool, error) {
	if r.From != nil {
		if source, err := f.ours(string(r.From), false); err != nil || source.exists() {
			return false, err
		}
	}
	ours, err := f.ours(string(r.At), isFolder)
	if err != nil || ours.same(r.Result) {
		return err == nil, err
	} else if !ours.isFile() || !r.Theirs.isFile() {
		return false, nil
	}
	merged, conflict, err := f.merge(before, ours, file{version: r.Theirs, path: before.path})
	return conflict == "" && merged.same(ours.version), err
}

// ours returns the workspace's folder at path, or whatever else is there.
func (f *Fork) ours(path string, isFolder bool) (file, error) {
	x, err := look(f.origin.Workspace, path)
	if x.isFolder() != isFolder {
		x.version = version{}
	}
	return x, err
}
