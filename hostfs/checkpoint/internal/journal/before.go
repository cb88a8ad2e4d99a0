package journal

import (
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/spec/change"
)

// request is a change.Change in the journal's own names.
type request struct {
	op         change.Op
	path, from string
	// stat is of what is at path, or nil, and fromStat likewise.
	stat, fromStat *unix.Stat_t
}

// attempt gathers what is to be recorded of one system call. Entries are logged
// ahead of it, and taken back if it fails.
type attempt struct {
	*Step
	// first is slow work that has to come before anything is recorded.
	first func()
	// added are the entries that it started, and touched all that it may change.
	added, touched []*entry
	// made runs if the call succeeds.
	made []func()
	// urgent says that the log cannot wait: content is about to be destroyed, or
	// the step is small enough for it to cost little.
	urgent bool
}

// Before implements change.Journal.
func (j *Journal) Before(c *change.Change) (first func(), done func(made bool)) {
	r := request{op: c.Op, path: j.Roots.name(c.At.Path), from: j.Roots.name(c.From.Path), stat: c.At.Stat, fromStat: c.From.Stat}
	if r.path == "" {
		return nil, nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	// Times and extended attributes are not kept, so they start no step.
	if (r.op == change.Touch || r.op == change.Annotate) && j.latest[r.path] == nil {
		return nil, nil
	}
	return j.stepOf(c.Actor).before(r)
}

func (s *Step) before(r request) (first func(), done func(made bool)) {
	a := &attempt{Step: s}
	if a.record(r); a.first != nil || len(a.touched)+len(a.made) == 0 {
		a.takeBack()
		return a.first, nil
	}
	s.info.Last = s.j.now()
	for _, e := range a.touched {
		e.busy++
	}
	for _, e := range a.added {
		s.logEntry(e)
	}
	if a.urgent || len(s.entries) < closeFiles || len(s.unwritten) > maxUnwritten {
		s.flush()
	}
	return nil, a.done
}

func (a *attempt) takeBack() {
	for _, e := range a.added {
		e.drop()
	}
}

func (a *attempt) done(made bool) {
	a.j.mu.Lock()
	defer a.j.mu.Unlock()
	for _, e := range a.touched {
		e.busy--
	}
	if !made {
		a.takeBack()
		for _, e := range a.touched {
			if e.open {
				e.New.Kind = kindOf(a.j.Roots.Stat(e.Path))
			}
		}
		return
	}
	for _, e := range a.added {
		if e.Old.Lost != Absent && !e.Has(InCache) || e.Old.Lost.Unsaved() {
			a.lose(e.Path, e.Old.Lost)
		}
	}
	for _, do := range a.made {
		do()
	}
}

func (a *attempt) record(r request) {
	dir, part := a.classify.Git(r.path)
	moves := r.op == change.Rename || r.op == change.Exchange
	switch {
	case Transient(r.path, part) && !moves:
		return
	case a.j.Rules.Excluded(r.path, r.op == change.Mkdir || kindOf(r.stat) == Dir) && (!moves || a.j.Rules.Excluded(r.from, kindOf(r.fromStat) == Dir)):
		return
	case part == GitObject && r.stat == nil && (!moves || Transient(r.from, part)):
		// Undo never deletes an object, so it need not know of new ones.
		return
	}
	switch r.op {
	case change.Create, change.Write:
		a.write(r)
	case change.Mkdir:
		if e := a.claim(r.path, r.stat, true); e != nil {
			a.expect(e, Dir)
		}
	case change.Symlink, change.Mknod, change.Link:
		a.link(r)
	case change.Remove:
		a.remove(r.path, r.stat)
	case change.Rename:
		a.rename(r)
	case change.Exchange:
		a.exchange(r)
	case change.Chmod, change.Touch, change.Annotate:
		a.adjust(r)
	}
	if part == GitRef && a.first == nil && (r.op == change.Rename || r.op == change.Remove || r.op == change.Link) {
		a.compareRefs(dir, r.path)
	}
}

// continued returns the step's own entry for a path, so that another change can be added
// to it. If anyone else has changed the path since, or the entry is another step's, it
// seals that entry and returns nil.
func (a *attempt) continued(path string, st *unix.Stat_t) *entry {
	e := a.j.latest[path]
	if e == nil {
		return nil
	}
	own := e.step == a.Step && e.From == "" && !e.Has(ModeOnly)
	if !own || !e.open || a.j.closes.closed(e) || kindOf(st) != e.New.Kind || e.inode != 0 && e.inode != st.Ino {
		if a.j.seal(e, true); !own || e.step == nil || e.Has(Mixed) || !e.New.describes(st) {
			e.release()
			return nil
		}
	}
	a.touched = append(a.touched, e)
	return e
}

// claim returns the entry for a path that is about to be written or, with going
// set, replaced or removed. It is nil if slow work has to come first.
func (a *attempt) claim(path string, st *unix.Stat_t, going bool) *entry {
	if e := a.continued(path, st); e != nil {
		return e
	}
	return a.start(Change{Path: path}, st, going)
}

// start adds an entry, with what is at its path kept.
func (a *attempt) start(c Change, st *unix.Stat_t, going bool) *entry {
	if st == nil {
		return a.push(c)
	}
	if a.urgent = true; a.classify.Cache(c.Path) {
		c.Flags |= InCache
	}
	p, err := a.j.Roots.At(c.Path)
	if err != nil {
		c.Old = Version{Kind: File, Lost: Unreadable}
		return a.push(c)
	}
	defer p.Close()
	if c.Old = VersionOf(p); c.Old.Kind != File {
		return a.push(c)
	}
	if first := a.keep(&c, p, going); first != nil {
		a.first = first
		return nil
	}
	if !going && isHeld(p) {
		c.Flags |= Mixed
	}
	e := a.push(c)
	e.oldCtime = p.Stat.Ctim.Nano()
	return e
}

// push adds an entry. Unless c has its New already, the entry is open, so that if the
// shim is killed the next one looks at the path.
func (a *attempt) push(c Change) *entry {
	e := a.add(c)
	if c.New.Kind == Absent {
		e.reopen(Absent)
	}
	a.added, a.touched = append(a.added, e), append(a.touched, e)
	return e
}

// expect says that e's path is to hold something of this kind, to be looked at later.
func (a *attempt) expect(e *entry, kind Kind) {
	if e.open {
		e.New.Kind = kind
		return
	}
	e.reopen(kind)
	a.logEntry(e)
}

func (a *attempt) write(r request) {
	linked := r.stat != nil && r.stat.Nlink > 1 && !a.classify.Cache(r.path)
	if linked && a.names == nil {
		a.first = a.findNames
		return
	}
	e := a.claim(r.path, r.stat, false)
	if e == nil {
		return
	}
	if a.expect(e, File); r.stat != nil {
		e.inode = r.stat.Ino
	}
	if linked {
		a.writeOtherNames(r, e.Old)
	}
	if e.watch != nil {
		e.watch.writers++
	} else if e.followed = a.mayFollow(r.path); e.followed {
		a.made = append(a.made, func() { a.j.watchClose(e) })
	}
}

// writeOtherNames is for a file with hard links, all of which a write changes.
// They share what was kept for its first name, if that is what it still holds.
func (a *attempt) writeOtherNames(r request, kept Version) {
	for _, name := range a.names[r.stat.Ino] {
		st := a.j.Roots.Stat(name)
		if name == r.path || st == nil || st.Ino != r.stat.Ino {
			continue
		}
		e := a.continued(name, st)
		if e == nil && kept.Stamp == StampOf(st) {
			e = a.push(Change{Path: name, Old: a.share(kept)})
		} else if e == nil && roomOf(st) <= quickBytes && a.j.fits(roomOf(st)) {
			e = a.start(Change{Path: name}, st, false)
		} else if e == nil {
			e = a.push(Change{Path: name, Old: Version{Kind: File, Lost: OverCap}})
		}
		a.expect(e, File)
	}
}

// share returns v with a name of its own for what was kept.
func (a *attempt) share(v Version) Version {
	if v.Kept == "" {
		return v
	}
	name, err := a.newName(isCached(v.Kept))
	if err == nil {
		err = unix.Link(a.j.path(v.Kept), a.j.path(name))
	}
	if v.Kept = name; err != nil {
		v.Kept, v.Lost = "", DiskFull
	}
	return v
}

// link records something that arrives with all its content at once: a hard link, a
// symbolic link or a special file.
func (a *attempt) link(r request) {
	if r.from != "" {
		// A new link changes the ctime, which must not pass for the host's edit.
		if e := a.j.latest[r.from]; e != nil && e.step != a.Step {
			a.j.seal(e, true)
		}
	}
	if st := r.fromStat; st != nil && a.names != nil {
		for _, name := range []string{r.from, r.path} {
			if name != "" && !slices.Contains(a.names[st.Ino], name) {
				a.names[st.Ino] = append(a.names[st.Ino], name)
			}
		}
	}
	if e := a.claim(r.path, r.stat, true); e != nil {
		a.made = append(a.made, func() { a.arrived(e) })
	}
}

// arrived seals e, whose path has just been given something whole.
func (a *attempt) arrived(e *entry) {
	a.j.closes.remove(e)
	e.reopen(Absent)
	e.inode, e.followed = 0, a.mayFollow(e.Path)
	a.j.seal(e, true)
}

func (a *attempt) remove(path string, st *unix.Stat_t) {
	move := a.j.latest[path]
	if move != nil && (move.step != a.Step || move.From == "" || move.Old.Kind != Absent || !move.New.describes(st)) {
		move = nil
	}
	if e := a.claim(path, st, true); e != nil {
		a.made = append(a.made, func() {
			if a.j.sealAs(e, Version{}); move != nil {
				a.removedBackup(move, e)
			}
		})
	}
}

// adjust is for a change of mode, times or attributes.
func (a *attempt) adjust(r request) {
	look := func() (v Version) {
		if p, err := a.j.Roots.At(r.path); err == nil {
			v = VersionOf(p)
			p.Close()
		}
		return v
	}
	restamp := func(e *entry) {
		a.made = append(a.made, func() {
			if now, v := look(), e.New; now.Kind == v.Kind && e.step != nil && !e.open {
				v.Attributes, v.Stamp = now.Attributes, now.Stamp
				a.j.sealAs(e, v)
			}
		})
	}
	if e := a.j.latest[r.path]; e != nil && e.step == a.Step && e.open && e.watch == nil && e.busy == 0 {
		return
	}
	if e := a.continued(r.path, r.stat); e != nil {
		restamp(e)
	} else if old := look(); r.op == change.Chmod && old.Kind != Absent {
		a.urgent = true
		e := a.push(Change{Path: r.path, Old: old, Flags: ModeOnly})
		a.made = append(a.made, func() {
			now := old
			now.Attributes = look().Attributes
			a.j.sealAs(e, now)
		})
	}
}

// Observer returns what records, as the source's step, the changes that Realm
// makes itself through hostfs.
func (src *Source) Observer() hostfs.Observer {
	j := src.j
	return func(op change.Op, path, from string) func(bool) {
		for {
			r := request{op: op, path: path, from: from, stat: j.Roots.Stat(path)}
			if from != "" {
				r.fromStat = j.Roots.Stat(from)
			}
			j.mu.Lock()
			first, done := src.own().before(r)
			j.mu.Unlock()
			if first == nil {
				return done
			}
			first()
		}
	}
}
