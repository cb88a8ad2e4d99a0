package checkpoint

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"realm/spec"
)

// Plan is what an undo does, or would do.
type Plan struct {
	// Reverted is the call's checkpoint, or Target the one to return to.
	Reverted, Target *Record
	// Steps lead from the workspace as it is, each folder before what it holds.
	Steps []Change
	// Conflicts are the steps that need force.
	Conflicts []Note
	// LeftAlone differs from the goal and will go on doing so.
	LeftAlone []Note
	// Token is set if the user has to confirm, and names exactly these steps.
	Token string
	// Saved is the checkpoint that was taken before the first step.
	Saved int

	goal Hash
	// hidden are the paths of the goal that the cover has since come to leave
	// out, and closed those that have become unreadable.
	hidden, closed []Change
}

// Counts counts the steps.
func (p *Plan) Counts() (n Counts) {
	for _, c := range p.Steps {
		n.add(c)
	}
	return n
}

// planner works out one plan.
type planner struct {
	*forest
	Plan
	records []Record
	request Request
	// since is the index of the checkpoint after which host edits count.
	since int
	// edited has what the host changed since, and moved the git folders in which it moved a ref.
	edited, moved map[string]bool
	// unseen has what changed while it was left out, by whoever's hand.
	unseen map[string]bool
	// unsure has what long and interactive calls changed.
	unsure map[string]bool
	// wanted limits the plan to what one call changed. It is nil for a return.
	wanted map[string]bool
}

func (h *History) plan(r Request) (*Plan, error) {
	p := &planner{forest: h.forest(), records: h.records, request: r, edited: map[string]bool{}, moved: map[string]bool{}, unseen: map[string]bool{}, unsure: map[string]bool{}}
	var err error
	if r.To == "" {
		err = p.chooseCall()
	} else if p.since, err = h.find(r.To); err == nil {
		p.Target, p.goal = new(h.records[p.since]), h.records[p.since].Tree
	}
	if err != nil {
		return nil, err
	}
	if err := p.review(); err != nil {
		return nil, err
	}
	changes, err := p.compare(h.base, p.goal)
	if err != nil {
		return nil, err
	}
	if err := p.decide(p.choose(changes)); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.Steps, func(c Change) bool { return p.unsure[c.Path] }) {
		sum := sha256.New()
		for _, c := range p.Steps {
			fmt.Fprintf(sum, "%s\x00%s%s", c.Path, c.Old.encode(nil), c.New.encode(nil))
		}
		p.Token = fmt.Sprintf("%x", sum.Sum(nil)[:8])
	}
	return &p.Plan, nil
}

// chooseCall finds the last call that changed something in the paths.
func (p *planner) chooseCall() error {
	for i, r := range slices.Backward(p.records) {
		if !r.byCall() {
			continue
		}
		changes, err := p.compare(r.Base, r.Tree)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(changes, func(c Change) bool { return c.Real() && selected(c.Path, p.request.Paths) }) {
			continue
		}
		p.Reverted, p.goal, p.since, p.wanted = &r, r.Base, i, map[string]bool{}
		for _, c := range changes {
			p.wanted[c.Path], p.unsure[c.Path] = true, r.Uncertain
		}
		return nil
	}
	return spec.Errorf(spec.NotFound, "no call that is on record has changed anything there").WithHint("see the checkpoints with `realmctl history`, and return to one with --to")
}

// review goes through what has happened since.
func (p *planner) review() error {
	for i := p.since + 1; i < len(p.records); i++ {
		before, r := p.records[i-1], p.records[i]
		if err := p.reviewUnseen(i); err != nil {
			return err
		}
		if r.ID != before.ID+1 {
			// Who changed what in the checkpoints that were dropped is no longer known.
			if err := p.each(before.Tree, r.Base, func(c Change) error { p.noteEdit(c); return nil }); err != nil {
				return err
			}
		}
		if r.byCall() && !r.Uncertain {
			continue
		}
		err := p.each(r.Base, r.Tree, func(c Change) error {
			if r.byCall() {
				p.unsure[c.Path] = true
				return nil
			}
			ours, err := p.halfRestored(p.records[:i], c)
			if !ours {
				p.noteEdit(c)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// reviewUnseen compares what checkpoint i covers again with how it was last seen.
func (p *planner) reviewUnseen(i int) error {
	r := p.records[i]
	changes, err := p.compare(r.Base, r.Tree)
	if err != nil {
		return err
	}
	for _, c := range changes {
		// An undo itself makes readable what it has to save, and a call answers for what it shrinks.
		if !gainsCover(c) || c.Old.Kind == Unreadable || r.byCall() && c.Old.Kind != Ignored && c.Old.Kind != Excluded {
			continue
		}
		was := c.Old
		for j := i - 1; j >= p.since && was.Kind.leftOut(); j-- {
			if was, err = p.lookup(p.records[j].Tree, c.Path); err != nil {
				return err
			}
		}
		if was.Kind.leftOut() {
			was = Entry{}
		}
		var missed []Change
		if err := p.descend(c.Path, was, c.New, &missed); err != nil {
			return err
		}
		for _, m := range missed {
			if ours, err := p.halfRestored(p.records[:i], m); err != nil {
				return err
			} else if !ours {
				p.unseen[m.Path] = true
				p.noteEdit(m)
			}
		}
	}
	return nil
}

func (p *planner) each(from, to Hash, do func(Change) error) error {
	changes, err := p.compare(from, to)
	for _, c := range changes {
		if err == nil && c.Real() {
			err = do(c)
		}
	}
	return err
}

func (p *planner) noteEdit(c Change) {
	p.edited[c.Path] = true
	if dir, part := inGit(c.Path); part == gitRef && c.Old.Kind != Dir && c.New.Kind != Dir {
		p.moved[dir] = true
	}
}

// halfRestored reports whether c, found after the earlier checkpoints, is the
// work of an undo that was cut short. Then it holds nothing of the user's.
func (p *planner) halfRestored(earlier []Record, c Change) (bool, error) {
	last := earlier[len(earlier)-1]
	if last.Cause != BeforeUndo {
		return false, nil
	}
	want, err := p.lookup(last.Goal, c.Path)
	between := c.New.Kind == Dir && (want.Kind == Dir || c.Old.Kind == Dir) ||
		c.New.Kind == Absent && (want.Kind == Dir) != (c.Old.Kind == Dir)
	return want.same(c.New) || between, err
}
