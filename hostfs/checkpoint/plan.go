package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs/checkpoint/internal/journal"
)

// Plan is what an undo does, or would do.
type Plan struct {
	// Reverted is the step or the turn, or Target the checkpoint to return to.
	Reverted, Target *Record
	// Changes lead from the workspace as it is, each folder before what it holds.
	Changes []Change
	// Conflicts keep the undo from running, unless force overrides them.
	Conflicts []Note
	// LeftAlone is not reverted, with force or without.
	LeftAlone []Note
	// Token is set if the user has to confirm, and names exactly these changes.
	Token string
	// Step is the undo's own, and Saved the checkpoint just before it.
	Step, Saved int

	// firm has the conflicts that force does not override.
	firm []Note
}

// Counts counts the changes.
func (p *Plan) Counts() (n Counts) {
	for _, c := range p.Changes {
		n.add(c.Old, c.New)
	}
	return n
}

// planner works out one plan. It changes nothing.
type planner struct {
	*view
	Plan
	ctx      context.Context
	request  Request
	classify *journal.Classifier
	// folders has how folders were, for those that have to be made again.
	folders map[string]journal.Version
	// inGit has the changes within each git folder.
	inGit        map[string][]*journal.Change
	repositories map[string]*repository
	// stuck has the refs that could not be reverted.
	stuck []Note
	said  map[Note]bool
	// cleared has the paths that an unfinished undo has emptied for good.
	cleared map[string]bool

	// work has the slots that change, each folder before what it holds, and
	// leaving the paths whose file is wanted elsewhere.
	work    []*slot
	leaving map[string]bool
}

func (h *History) plan(ctx context.Context, r Request) (*planner, error) {
	p := &planner{
		view: &view{&contents{History: h, records: h.all()}, map[string]*slot{}}, ctx: ctx, request: r, classify: h.roots.Classifier(),
		folders: map[string]journal.Version{}, inGit: map[string][]*journal.Change{}, repositories: map[string]*repository{},
		said: map[Note]bool{}, cleared: map[string]bool{}, leaving: map[string]bool{},
	}
	if len(p.records) == 0 {
		return nil, errNoHistory()
	}
	chosen, err := p.choose()
	if err != nil {
		return nil, err
	}
	changes, err := p.toRevert(chosen)
	if err != nil {
		return nil, err
	}
	if p.revertAll(changes); p.Target != nil && p.Target.hasTree() {
		err = p.returnTo(p.Target)
	}
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	if p.findWork(); len(p.work) > 0 && slices.ContainsFunc(chosen, func(r Record) bool { return r.Uncertain }) {
		sum := sha256.New()
		for _, s := range p.work {
			fmt.Fprintf(sum, "%q %v %v %q %d %s\n", s.path, s.disk.Version, s.want.Kind, s.want.at, s.want.Mode, s.want.data)
		}
		p.Token = fmt.Sprintf("%x", sum.Sum(nil)[:8])
	}
	return p, nil
}

// toRevert returns the records' changes, oldest first. If an undo was cut short on a
// full disk, it may have replaced files without keeping them. Those changes cannot be
// reverted and are left out; the repeated undo finds each such path already restored, or
// in cleared.
func (p *planner) toRevert(records []Record) (all []journal.Change, err error) {
	for i := range records {
		changes, err := p.changesOf(&records[i])
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			if !records[i].Unfinished || c.Old.Lost == Absent || c.From != "" {
				all = append(all, c)
			} else if c.New.Kind == Absent {
				p.cleared[c.Path] = true
			}
		}
	}
	journal.Sort(all)
	return all, nil
}

func (p *planner) leave(path, why string) {
	if note := (Note{path, why}); !p.said[note] {
		p.said[note], p.LeftAlone = true, append(p.LeftAlone, note)
	}
}

func (p *planner) sorted() []*slot {
	return slices.SortedFunc(maps.Values(p.slots), func(a, b *slot) int {
		// The workspace's own name does not sort first by itself.
		if a.path == self {
			return -1
		} else if b.path == self {
			return 1
		}
		return cmp.Compare(a.path, b.path)
	})
}

// findWork turns what the view wants into what can be done.
func (p *planner) findWork() {
	for _, s := range p.slots {
		if s.movedHere() {
			p.leaving[s.want.at] = true
		}
	}
	lostCaches := false
	for _, s := range p.sorted() {
		if p.check(s); s.cache && s.conflict != "" && !s.firm {
			p.leave(p.classify.CacheTop(s.path), "a cache, of which a part has changed since or was not kept")
			p.keep(s)
			s.conflict, lostCaches = "", true
		}
	}
	for _, s := range p.sorted() {
		if s.want.Kind != Absent && !s.stays() {
			p.needFolder(parent(s.path), s)
		}
	}
	all, isHeld := p.sorted(), p.roots.Writers()
	for _, s := range slices.Backward(all) {
		if s.disk.Kind == Dir && !s.stays() && !p.leaving[s.path] {
			p.checkEmptied(s)
		} else if s.disk.Kind == File && !s.stays() && isHeld(s.path) {
			s.refuse("a running process has it open for writing")
		}
	}
	for _, s := range all {
		if s.changes() {
			p.work, p.Changes = append(p.work, s), append(p.Changes, Change{s.path, s.disk.Kind, s.want.Kind})
		}
		if note := (Note{s.path, s.conflict}); s.firm {
			p.Conflicts, p.firm = append(p.Conflicts, note), append(p.firm, note)
		} else if s.conflict != "" {
			p.Conflicts = append(p.Conflicts, note)
		}
	}
	// Refs that cannot be reverted are normally only left alone. If there is nothing else to
	// do they are conflicts, or the undo would report success and change nothing.
	if len(p.work) == 0 {
		p.Conflicts = append(p.Conflicts, p.stuck...)
	}
	if lostCaches && p.Reverted != nil && p.Reverted.Cache {
		p.Conflicts, p.LeftAlone = append(p.Conflicts, p.LeftAlone...), nil
	}
}

// keep has the plan leave a path as it is on the disk, or empty if its file is to be
// moved elsewhere.
func (p *planner) keep(s *slot) {
	if s.want = s.disk; p.leaving[s.path] {
		s.want = item{}
	}
}

// check makes a slot a conflict, or leaves it alone, unless the history has the content
// that it wants and the undo can save what it replaces.
func (p *planner) check(s *slot) {
	goes := s.disk.Kind != Absent && !p.leaving[s.path]
	switch {
	case s.stays():
		return
	case s.movedHere():
		if goes && p.isSecret(s.path, &s.disk) {
			s.refuse(Credential.String())
		}
		return
	case goes && p.same(s.disk, s.want):
		attributes := s.want.Attributes
		s.want = s.disk
		if s.want.Attributes = attributes; attributes.Mode == s.disk.Mode && !s.firm {
			s.conflict = ""
		}
		return
	case s.want.Kind == Special:
		s.want = item{}
		p.leave(s.path, Special.String())
	}
	ok := p.readable(&s.want)
	if !ok {
		s.want, ok = p.kept(s.want.Version)
	}
	switch {
	case !ok:
		s.conflict = "no copy is kept: " + cmp.Or(s.want.Lost, OverCap).String()
		p.keep(s)
	case goes && p.isSecret(s.path, &s.disk), p.isSecret(s.path, &s.want):
		p.leave(s.path, Credential.String())
		p.keep(s)
		s.conflict = ""
	case goes && s.conflict != "" && s.disk.Kind == File && !s.cache && !journal.HasRoom(p.Dir, s.disk.Size+reserveBytes/2):
		s.refuse(s.conflict + ", and the state folder has no room to save it first")
	}
}

// needFolder adds dir and the folders above it to the plan, since s is to be made there.
// It refuses s if a file stands in the way.
func (p *planner) needFolder(dir string, s *slot) {
	if dir == "" || dir == self {
		return
	}
	switch above := p.at(dir); {
	case above.want.Kind == Dir:
	case above.want.Kind != Absent:
		s.refuse(fmt.Sprintf("%q is no longer a folder", dir))
	case above.disk.Kind == Dir && !p.leaving[dir]:
		above.want = above.disk
		p.needFolder(parent(dir), s)
	default:
		p.needFolder(parent(dir), s)
		like, known := p.folders[dir]
		if !known {
			like = p.at(cmp.Or(parent(dir), self)).want.Version
		}
		above.want = item{Version: like}
	}
}

// checkEmptied is for a folder that the plan would remove or replace. If the folder
// holds anything that the plan does not remove, it stays.
func (p *planner) checkEmptied(s *slot) {
	names, err := p.roots.List(s.path)
	s.closed = s.closed || errors.Is(err, unix.EACCES)
	if err == nil && !slices.ContainsFunc(names, func(name string) bool {
		kid := p.slots[s.path+"/"+name]
		return kid == nil || kid.want.Kind != Absent
	}) {
		return
	}
	if s.want.Kind != Absent {
		s.refuse("the folder in its place holds something that stays")
		return
	}
	if _, part := p.classify.Git(s.path); part == journal.NotGit && !s.cache {
		p.leave(s.path, "the folder holds something that stays")
	}
	s.want = s.disk
}

// closed lists what has to get its mode back before the plan can see all that it needs.
func (p *planner) closed() (modes map[string]journal.Version) {
	modes = map[string]journal.Version{}
	for _, s := range p.slots {
		for path := s.path; s.closed && path != ""; path = parent(path) {
			switch above := p.slots[path]; {
			case above == nil || above.disk.Kind == Absent || above.disk.Mode&0o500 == 0o500:
			case above.want.Kind == above.disk.Kind && above.want.Mode != above.disk.Mode:
				modes[path] = above.want.Version
			case above.disk.Kind == Dir && (!above.stays() || above.closed):
				open := above.disk.Version
				open.Mode |= 0o700
				modes[path] = open
			}
		}
	}
	return modes
}
