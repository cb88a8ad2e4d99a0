package checkpoint

import (
	"fmt"
	"slices"
)

// choose keeps the changes that were asked for, and those that they cannot do without.
func (p *planner) choose(changes []Change) []Change {
	chosen, needed, inTheWay := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, c := range changes {
		dir, _ := split(c.Path)
		// What a left-out folder hides may be what was asked for.
		hides := c.Old.Kind.leftOut() && c.New.Kind == Dir && slices.ContainsFunc(p.request.Paths, func(path string) bool { return within(path, c.Path) })
		if !inTheWay[dir] && !p.inReopened(c.Path) && (!hides && !selected(c.Path, p.request.Paths) || p.wanted != nil && !p.wantedAt(c)) {
			continue
		}
		chosen[c.Path] = true
		inTheWay[c.Path] = c.Old.Kind == Dir && (inTheWay[dir] || c.New.Kind.Covered() && c.New.Kind != Dir)
		if c.New.Kind.Covered() {
			addWithFolders(needed, dir)
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return !chosen[c.Path] && (!needed[c.Path] || c.Old.Kind == Dir) })
}

func (p *planner) wantedAt(c Change) bool {
	if p.wanted[c.Path] || !c.Old.Kind.leftOut() || c.New.Kind != Dir {
		return p.wanted[c.Path]
	}
	for path := range p.wanted {
		if within(path, c.Path) {
			return true
		}
	}
	return false
}

// inReopened is for what lay in an unreadable folder, where no change could be seen.
func (p *planner) inReopened(path string) bool {
	return len(p.request.reopened) > 0 && selected(path, p.request.reopened) && selected(path, p.request.Paths)
}

// decide sorts the changes into steps, conflicts and what stays as it is.
func (p *planner) decide(changes []Change) error {
	said := map[Note]bool{}
	var steps []Change
	for _, c := range changes {
		stays, err := p.stays(c)
		if err != nil {
			return err
		}
		if stays == nil {
			steps = append(steps, c)
			continue
		}
		if stays.Reason != "" && !said[*stays] {
			said[*stays], p.LeftAlone = true, append(p.LeftAlone, *stays)
		}
	}
	going := map[string]bool{}
	for _, c := range slices.Backward(steps) {
		if c.Old.Kind == Dir && c.New.Kind != Dir {
			entries, err := p.entries(c.Old)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(entries, func(e Entry) bool { return !going[join(c.Path, e.Name)] }) {
				if _, part := inGit(c.Path); part == notGit {
					p.LeftAlone = append(p.LeftAlone, Note{c.Path, "the folder holds something that stays"})
				}
				continue
			}
		}
		going[c.Path] = true
		p.Steps = append(p.Steps, c)
	}
	slices.Reverse(p.Steps)
	for _, c := range p.Steps {
		switch _, part := inGit(c.Path); {
		case part == gitObject && c.Old.Kind == Absent:
			// The host's git gc packed it, and a second copy overwrites nothing.
		case p.unseen[c.Path]:
			p.Conflicts = append(p.Conflicts, Note{c.Path, "changed while checkpoints left it out"})
		case p.edited[c.Path]:
			p.Conflicts = append(p.Conflicts, Note{c.Path, "changed on the host since"})
		case c.Old.Kind.unsaved():
			p.Conflicts = append(p.Conflicts, Note{c.Path, fmt.Sprint("cannot be saved first: ", c.Old.Kind)})
		}
	}
	return nil
}

// stays returns nil if c is to be carried out. A Note with no reason is not worth telling.
func (p *planner) stays(c Change) (*Note, error) {
	from, to := c.Old.Kind, c.New.Kind
	switch {
	case c.Path == self && from != to, from.leftOut() && to.leftOut(), from == Ignored && to == Absent, to == Special && from == Absent:
		return &Note{}, nil
	case to.leftOut():
		return &Note{c.Path, fmt.Sprint("not in the checkpoint: ", to)}, nil
	case from == Ignored:
		p.hidden = append(p.hidden, c)
		return &Note{c.Path, from.String()}, nil
	case from == Excluded, from == Credential, from.leftOut() && to == Absent:
		return &Note{c.Path, fmt.Sprint("cannot be saved first: ", from)}, nil
	case from == Unreadable && to != Symlink && !slices.Contains(p.request.reopened, c.Path):
		p.closed = append(p.closed, c)
	}
	dir, part := inGit(c.Path)
	if part == notGit {
		return nil, nil
	}
	was, err := p.lookup(p.goal, dir)
	// Only by naming it can the user have a git folder rewound regardless.
	insists := p.request.Force && slices.ContainsFunc(p.request.Paths, func(path string) bool { return within(path, dir) })
	switch {
	case was.Kind != Dir && (c.Path != dir || from == Dir) && p.hasObjects(dir):
		return &Note{dir, "a repository is never deleted"}, err
	case part == gitObject && (to == Absent || from == Dir && to != Dir):
		return &Note{}, err
	case p.moved[dir] && !insists && (part == gitRef || part == gitState) && to != Dir:
		return &Note{dir, "its refs and index stay, since a ref was moved on the host"}, err
	}
	return nil, err
}

// hasObjects reports whether a folder with a git folder's name is one.
func (p *planner) hasObjects(dir string) bool {
	objects, _ := p.lookup(p.records[len(p.records)-1].Tree, join(dir, "objects"))
	return objects.Kind == Dir
}
