package guard

import (
	"maps"

	"realm/hostfs/guard/internal/rule"
)

// This file knows which of the files that a rule would hide are the commands'
// own. The gate tells of each change; any other is the host's.

// madeFile is a file that commands may read for as long as it keeps its stamp.
type madeFile struct {
	path  string
	stamp stamp
	// writing says that a command may still have it open, so that a new stamp is
	// that command's doing. call is the one that opened it.
	writing bool
	call    uint64
	// committed is for a file that no command made, but that git would print.
	committed bool
	// closed is for a folder that a command took the permissions from.
	closed bool
}

func (cs *credentials) allow(f file, m madeFile) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	m.stamp = f.stamp
	cs.madeChanged = cs.madeChanged || !m.committed && cs.made[f.id] != m
	cs.made[f.id] = m
}

func (cs *credentials) madeAs(f file) (madeFile, bool) {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	m, ok := cs.made[f.id]
	return m, ok
}

// isMade reports whether the host has left a command's file as it was.
func (g *Guard) isMade(path string, f file) bool {
	m, ok := g.credentials.madeAs(f)
	switch {
	case !ok:
		return false
	case f.isDir() || f.id.born != 0 && !f.isRegular():
		return true
	case !m.writing:
		return m.stamp == f.stamp
	}
	// Ask whether the file is open before taking its stamp. The other way round, a command's
	// last write could come in between, and later pass for the host's.
	open, err := g.openForWriting(path)
	now, _ := g.stat(path)
	g.credentials.mu.Lock()
	defer g.credentials.mu.Unlock()
	// If the gate has told of another change meanwhile, its record is newer than this one.
	if g.credentials.made[f.id] == m && now.id == f.id && g.credentials.expected[path] == 0 {
		m.path, m.stamp, m.writing = path, now.stamp, open || err != nil && g.calls.running(m.call)
		g.credentials.made[f.id], g.credentials.madeChanged = m, true
	}
	return true
}

// expect adds n to the count of changes under way at each path. The watcher can see a
// command's new file before the gate has told the guard whose it is, and would hide it
// as the user's. A refresh therefore puts off the paths that have a count.
func (cs *credentials) expect(paths []string, n int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, path := range paths {
		if cs.expected[path] += n; cs.expected[path] == 0 {
			delete(cs.expected, path)
		}
	}
}

func (cs *credentials) isExpected(path string) bool {
	cs.mu.RLock()
	defer cs.mu.RUnlock()
	return cs.expected[path] > 0
}

// worthNoting reports whether a credential rule could hide what a command puts at path.
func (g *Guard) worthNoting(path string) bool {
	t := g.treeOf(path)
	if t == nil {
		return false
	}
	for _, isDir := range []bool{false, true} {
		byContent := false
		v := t.Rules.Credential(t.Name(path), isDir, func() []byte { byContent = true; return nil })
		if v.Denied = v.Denied || byContent; v.Denied && !v.Installed(t.Name(path)) {
			return true
		}
	}
	return false
}

// noteMade records that a command has just made or changed what is at path.
func (g *Guard) noteMade(path string, call uint64, opened bool) {
	f, err := g.stat(path)
	if err != nil {
		return
	}
	m, _ := g.credentials.madeAs(f)
	m.path, m.committed, m.closed = path, false, f.isDir() && f.mode&0o500 != 0o500
	if f.isRegular() && (opened || !m.writing) {
		// A file that is renamed here may still be open.
		m.writing, m.call = true, call
	}
	g.credentials.allow(f, m)
	// A command cannot make a file where a mask stands. So if this path was hidden, the host
	// has since removed that credential, and the path can be forgotten.
	g.credentials.mu.Lock()
	defer g.credentials.mu.Unlock()
	delete(g.credentials.hidden, path)
	delete(g.credentials.moved, path)
}

// lastingMade returns the records worth storing for the next session: those of files
// that are still as commands left them. changed is false if the stored ones are up to
// date.
func (g *Guard) lastingMade() (lasting map[identity]madeFile, changed bool) {
	cs := &g.credentials
	cs.mu.Lock()
	changed = cs.madeChanged
	for _, m := range cs.made {
		changed = changed || m.writing
	}
	if changed {
		lasting = maps.Clone(cs.made)
	}
	cs.mu.Unlock()
	for id, m := range lasting {
		f, err := g.stat(m.path)
		if err == nil && f.id == id && g.isMade(m.path, f) && !m.committed && !m.closed {
			lasting[id], _ = cs.madeAs(f)
			continue
		}
		delete(lasting, id)
		// Forget a file that is gone. One that moved with its folder is not: noteMade has given
		// its record the new path, so the record no longer equals m.
		if now, _ := cs.madeAs(file{id: id}); now == m && f.id != id && g.world.Kind(m.path) != rule.Unknown && f.links <= 1 {
			cs.mu.Lock()
			if len(cs.expected) == 0 && cs.made[id] == m {
				delete(cs.made, id)
			}
			cs.mu.Unlock()
		}
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.madeChanged = false
	return lasting, changed
}
