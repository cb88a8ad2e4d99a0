package checkpoint

import (
	"fmt"
	"maps"
	"slices"

	"realm/hostfs/checkpoint/internal/journal"
)

const changedOnHost = "changed on the host since"

// returning completes the return to a snapshot, once the steps since have been
// reverted in the view. What still differs then is no step's doing.
type returning struct {
	*planner
	*forest
	tree Hash
	// verdicts says for each git folder why it stays, or "".
	verdicts map[string]string
}

func (p *planner) returnTo(target *Record) error {
	r := &returning{p, p.forest(), target.Tree, map[string]string{}}
	rules, err := p.filterOf(target)
	if err != nil {
		return err
	}
	now, err := p.present(p.ctx, r.forest, target, p.request.Progress)
	if err != nil {
		return err
	}
	found, err := r.compare(target.Tree, now)
	if err != nil {
		return err
	}
	present := map[string]Kind{}
	for path, s := range p.slots {
		if path[0] == '/' || journal.IsAside(path) || !s.changes() {
			continue
		}
		if _, why := rules.topLeftOut(path, s.want.Kind == Dir || s.disk.Kind == Dir); why == Absent {
			present[path] = Absent
		}
	}
	for _, d := range found {
		present[d.Path] = d.New.Kind
	}
	for _, path := range slices.Sorted(maps.Keys(present)) {
		if err := r.meet(path, present[path]); err != nil {
			return err
		}
	}
	return nil
}

// meet has the plan give path what the snapshot holds there. now is the path's kind
// today, which may be a reason for leaving it out.
func (r *returning) meet(path string, now Kind) error {
	e, err := r.lookup(r.tree, path)
	if err != nil {
		return err
	}
	v, err := r.version(e)
	if e.Kind == Dir {
		r.folders[path] = v
	}
	if err != nil || !selected(path, r.request.Paths) {
		return err
	}
	s, goal := r.at(path), item{Version: v}
	switch {
	case e.Kind.LeftOut():
		if !s.changes() && now == Absent && e.Kind != Special {
			r.leave(path, fmt.Sprint("not in the checkpoint: ", e.Kind))
		}
		return nil
	case now == Unreadable && s.want.Kind == goal.Kind && s.want.Mode != s.disk.Mode:
		s.closed = true
		return nil
	case now.LeftOut() && e.Kind == Absent:
		return nil
	}
	dir, part := r.classify.Git(path)
	equal := func(it item) bool {
		return it.Mode == goal.Mode && (r.same(it, goal) || part == journal.GitIndex && r.sameIndex(dir, it, goal))
	}
	switch {
	case equal(s.want):
	case part != journal.NotGit && r.gitStays(dir, part, s, goal):
	case equal(s.disk):
		s.want, s.conflict = s.disk, ""
	case goal.Kind == Dir && s.want.Kind == Dir:
		s.want.Attributes = goal.Attributes
		s.dispute(changedOnHost)
	default:
		if lost := s.want.Kind == File && !r.readable(&s.want); !lost && (part != journal.GitObject || s.want.Kind != Absent) {
			s.dispute(changedOnHost)
		}
		s.want, s.cache = goal, false
		s.closed = s.closed || now == Unreadable
	}
	return nil
}

// gitStays reports whether a path in a git folder is better left as the view has it.
func (r *returning) gitStays(dir string, part journal.GitPart, s *slot, goal item) bool {
	why, known := r.verdicts[dir]
	if !known {
		why = r.verdict(dir)
		r.verdicts[dir] = why
	}
	switch {
	case why == neverDeleted:
	case part == journal.GitObject:
		return goal.Kind == Absent || s.want.Kind == Dir
	case part == journal.GitSetup, why == "", r.insists(dir), goal.Kind == Dir:
		return false
	case why == sameRefs:
		// The refs have the same values, and only the files that store them differ, as after git
		// gc. Leave those files.
		return part != journal.GitIndex
	}
	r.leave(dir, why)
	return true
}

const sameRefs = "its refs are as they were"

func (r *returning) verdict(dir string) string {
	head, _ := r.lookup(r.tree, dir+"/HEAD")
	if head.Kind == Absent && r.at(dir+"/objects").want.Kind == Dir {
		return neverDeleted
	}
	then, _ := journal.Refs(storedFolder{r.forest, r.tree, dir})
	switch now, _ := journal.Refs(viewFolder{r.view, dir}); {
	case now["HEAD"] == "" || then["HEAD"] == "":
		return ""
	case maps.Equal(then, now):
		return sameRefs
	}
	return "its refs and index stay, since a ref was moved on the host"
}
