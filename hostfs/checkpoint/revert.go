package checkpoint

import (
	"bytes"
	"slices"

	"realm/hostfs/checkpoint/internal/journal"
	"realm/hostfs/lines"
)

// maxMergedBytes bounds each of the three texts of a merge.
const maxMergedBytes = 16 << 20

const changedSince = "changed since"

// revertAll takes changes back in the view, the last one first.
func (p *planner) revertAll(changes []journal.Change) {
	for i := range changes {
		c := &changes[i]
		if dir, part := p.gitRole(c); part != journal.NotGit {
			p.inGit[dir] = append(p.inGit[dir], c)
		}
	}
	for i := range slices.Backward(changes) {
		c := &changes[i]
		if c.Old.Kind == Dir {
			p.folders[c.Path] = c.Old
		}
		if p.ctx.Err() != nil || !touches(c, p.request.Paths) {
			continue
		}
		if dir, part := p.gitRole(c); part != journal.NotGit {
			p.repository(dir).revert(c, part)
		} else if !c.Has(journal.OfRef) {
			p.revert(c)
		}
	}
}

func (p *planner) revert(c *journal.Change) {
	s := p.at(c.Path)
	s.cache = c.Has(journal.InCache) && c.From == ""
	before, after := item{Version: c.Old}, item{Version: c.New}
	switch {
	case c.From != "":
		p.moveBack(c, s)
	case c.Has(journal.ModeOnly):
		if s.want.Kind == c.New.Kind {
			s.revertMode(c)
		}
	case p.isAsLeft(s, c), p.cleared[c.Path] && s.want.Kind == Absent:
		p.replace(s, c, before)
	case p.same(s.want, before):
	case c.Has(journal.Mixed) && p.same(s.want, after):
		s.dispute("another process wrote it at the same time")
		s.want = before
	default:
		merged, ok := p.merge(s, c)
		if ok {
			p.replace(s, c, merged)
		} else if s.dispute(changedSince); s.want.Kind != Dir || before.Kind != Dir {
			s.want = before
		}
	}
}

// isAsLeft reports whether s holds exactly what c made of it.
func (p *planner) isAsLeft(s *slot, c *journal.Change) bool {
	return (!c.Has(journal.Mixed) || c.New.Kind != File && c.New.Kind != Absent) && p.same(s.want, item{Version: c.New})
}

// replace has s want other content. If the user has set the file's mode since c, that
// mode stays.
func (p *planner) replace(s *slot, c *journal.Change, with item) {
	if with.Kind != s.want.Kind {
		s.want = with
		return
	}
	if with.Kind != Dir {
		with.Attributes = s.want.Attributes
		s.want = with
	}
	s.revertMode(c)
}

func (s *slot) revertMode(c *journal.Change) {
	if s.want.Mode != c.New.Mode && s.want.Mode != c.Old.Mode {
		if c.Old.Mode == c.New.Mode {
			return
		}
		s.dispute("its mode was " + changedSince)
	} else if s.want.Mode == c.Old.Mode && s.want.at != "" {
		return
	}
	s.want.Attributes = c.Old.Attributes
}

// moveBack reverts a rename. Edits made to the file since then move back with it. If the
// rename replaced another file they are a conflict instead: the user made them under the
// new name, where the old file is about to return without them.
func (p *planner) moveBack(c *journal.Change, to *slot) {
	from, moved := p.at(c.From), item{Version: c.New}
	unchanged := p.same(to.want, moved)
	if !unchanged && p.same(from.want, moved) && (to.want.Kind == Absent || p.same(to.want, item{Version: c.Old})) {
		// An earlier undo, or the user, has moved the file back already.
		to.want = item{Version: c.Old}
		return
	}
	if from.want.Kind != Absent {
		from.dispute("made again since")
	}
	if to.want.Kind != moved.Kind || !unchanged && (moved.Kind != File || c.Old.Kind != Absent) {
		to.dispute(changedSince)
	} else {
		moved = to.want
	}
	from.want, to.want, from.cache = moved, item{Version: c.Old}, false
}

// merge takes c's lines out of a text that has been edited elsewhere since.
func (p *planner) merge(s *slot, c *journal.Change) (_ item, ok bool) {
	if s.want.Kind != File || c.Old.Kind != File || c.New.Kind != File || c.Has(journal.Mixed) {
		return item{}, false
	}
	var texts [3]string
	for i, it := range []item{{Version: c.New}, s.want, {Version: c.Old}} {
		if !p.readable(&it) {
			it, _ = p.find(it.Version, c.Path)
		}
		if it.Size > maxMergedBytes {
			return item{}, false
		}
		data, err := p.read(&it, maxMergedBytes)
		if err != nil || bytes.IndexByte(data, 0) >= 0 {
			return item{}, false
		}
		texts[i] = string(data)
	}
	text, ok := lines.Merge(texts[0], texts[1], texts[2])
	return written(text, s.want.Version), ok
}

// written is a file with this text, and the attributes of like.
func written(text string, like journal.Version) item {
	return item{Version: journal.Version{Kind: File, Attributes: like.Attributes, Stamp: journal.Stamp{Size: int64(len(text))}}, data: append([]byte{}, text...)}
}
