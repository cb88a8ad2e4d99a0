package journal

import (
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
)

// aside marks the name that one side of an exchange has on its way. No file can have it.
const aside = "\x00"

// IsAside reports whether a Change's path is one that only an exchange passes through.
func IsAside(path string) bool { return strings.Contains(path, aside) }

// moved is one name at or below what is renamed.
type moved struct {
	// rest is the path below what is renamed, with its slash.
	rest    string
	stat    *unix.Stat_t
	version Version
	// closed is for a folder that cannot be listed, which moves as one.
	closed bool
}

// contents lists what is at path and below it, each folder before what it
// holds. It reads no file.
func (a *attempt) contents(path string) (all []moved) {
	var walk func(p *hostfs.Place, rest string)
	walk = func(p *hostfs.Place, rest string) {
		defer p.Close()
		if p.Stat == nil {
			return
		}
		at := len(all)
		if all = append(all, moved{rest: rest, stat: p.Stat, version: VersionOf(p)}); !p.Is(unix.S_IFDIR) {
			return
		}
		entries, err := p.Entries()
		for _, e := range entries {
			var child *hostfs.Place
			if child, err = p.Child(e.Name()); err != nil {
				break
			}
			walk(child, rest+"/"+e.Name())
		}
		if err != nil {
			all = all[:at+1]
			all[at].closed = true
		}
	}
	if p, err := a.j.Roots.At(path); err == nil {
		walk(p, "")
	}
	return all
}

func (a *attempt) rename(r request) {
	if r.fromStat == nil || r.stat != nil && r.stat.Ino == r.fromStat.Ino {
		return
	}
	if _, part := a.classify.Git(r.from); r.from == "" || kindOf(r.fromStat) != Dir && Transient(r.from, part) {
		if _, part := a.classify.Git(r.path); !Transient(r.path, part) {
			a.link(request{path: r.path, stat: r.stat})
		}
		return
	}
	a.moveAll(a.contents(r.from), r.from, r.path, r.stat)
}

func (a *attempt) exchange(r request) {
	one, other := a.contents(r.from), a.contents(r.path)
	// Each entry stands alone, since the disk never shows the states in between.
	for _, leg := range []struct {
		all      []moved
		from, to string
	}{{one, r.from, r.path + aside}, {other, r.path, r.from}, {one, r.path + aside, r.path}} {
		for _, m := range leg.all {
			from, to := leg.from+m.rest, leg.to+m.rest
			a.leave(from)
			if m.version.Kind != Dir || m.closed {
				a.push(Change{Path: to, From: from, New: m.version}).release()
				continue
			}
			gone := a.push(Change{Path: from, Old: m.version, New: m.version, Flags: OfMove})
			gone.New = Version{}
			gone.release()
			a.push(Change{Path: to, New: m.version, Flags: OfMove}).release()
		}
	}
	a.urgent = true
}

// leave seals a path's latest entry, and has the next change start another.
func (a *attempt) leave(path string) {
	if e := a.j.latest[path]; e != nil {
		a.j.seal(e, true)
		e.release()
	}
}

// moveAll records a rename name by name. replaced is what is at to.
func (a *attempt) moveAll(all []moved, from, to string, replaced *unix.Stat_t) {
	for _, m := range all {
		if a.move(m, from+m.rest, to+m.rest, replaced); a.first != nil {
			return
		}
		replaced = nil
	}
}

func (a *attempt) move(m moved, from, to string, replaced *unix.Stat_t) {
	source := a.continued(from, m.stat)
	switch {
	case source != nil && source.Old.Kind == Absent && !m.closed:
		// The step itself made this file, as editors make a temporary one. Record it as a write
		// to its new name, and forget the old.
		if e := a.claim(to, replaced, true); e != nil {
			a.made = append(a.made, func() { a.handOver(source, e) })
		}
	case m.version.Kind == Dir && !m.closed:
		gone, come := a.claim(from, m.stat, true), a.claim(to, replaced, true)
		if come != nil {
			gone.Flags, come.Flags = gone.Flags|OfMove, come.Flags|OfMove
			a.made = append(a.made, func() { a.j.sealAs(gone, Version{}); a.j.sealAs(come, m.version) })
		}
	default:
		a.leave(from)
		a.leave(to)
		if e := a.start(Change{Path: to, From: from, New: m.version}, replaced, true); e != nil {
			a.urgent = true
			a.made = append(a.made, func() { a.followMove(e) })
		}
	}
}

// handOver moves what is known of a new file from the entry of its first name to e.
func (a *attempt) handOver(source, e *entry) {
	a.j.closes.remove(e)
	e.reopen(source.New.Kind)
	e.Flags |= source.Flags & Mixed
	e.inode, e.followed = source.inode, source.followed
	if e.watch, source.watch = source.watch, nil; e.watch != nil {
		e.watch.entry = e
	}
	closed := !source.open
	if source.drop(); closed {
		// Looking again also judges the content under its new name.
		a.j.seal(e, true)
	}
}

// followMove copies a small file that was moved, so that a diff can still show
// it once the user has edited it.
func (a *attempt) followMove(e *entry) {
	if a.classify.Cache(e.From) && a.classify.Cache(e.Path) {
		e.Flags |= InCache
	} else {
		e.Flags &^= InCache
	}
	if e.New.Kind == File && a.mayFollow(e.Path) {
		if p, err := a.j.Roots.At(e.Path); err == nil {
			defer p.Close()
			if !a.j.secret(e.From, p) {
				a.copyNew(e, &e.New, p)
			}
		}
	}
	a.logEntry(e)
}

// removedBackup is for a file that the step renamed and has now removed, as an editor
// does with its backup. It rewrites the two entries as one change to the first name,
// since an undo can merge that with later edits, and cannot merge a rename.
func (a *attempt) removedBackup(move, removal *entry) {
	if removal.step == nil || move.step == nil {
		return
	}
	old := removal.Old
	removal.Old.Kept = ""
	if e := a.j.latest[move.From]; e != nil && e.step == a.Step && e.Old.Kind == Absent && e.From == "" {
		e.Old, e.Flags = old, e.Flags&^InCache|removal.Flags&InCache
		a.logEntry(e)
		move.drop()
	} else {
		a.discard(&move.New)
		move.Path, move.From, move.Old, move.New = move.From, "", old, Version{}
		a.logEntry(move)
	}
	removal.drop()
}
