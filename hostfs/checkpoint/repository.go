package checkpoint

import (
	"maps"
	"path"
	"slices"
	"strings"

	"realm/hostfs/checkpoint/internal/journal"
	"realm/hostfs/gitdir"
)

const (
	neverDeleted = "a repository is never deleted"
	refMoved     = "the ref was moved since"
)

// repository plans the undo within one git folder. Git moves refs between
// files, so they are reverted by name. Objects are never deleted.
type repository struct {
	*planner
	dir     string
	changes []*journal.Change
	// made says that the steps created it.
	made bool
	// byFile says that the files of its refs are as the steps left them, and so
	// can be put back byte for byte.
	byFile bool
	// moved has the refs that stay where somebody has put them since, and held
	// says that HEAD, the index and the logs stay with them.
	moved map[string]bool
	held  bool
	// named has the paths of the refs that the steps are known to have moved.
	named map[string]bool
}

// gitRole takes a git folder that was renamed for any other.
func (p *planner) gitRole(c *journal.Change) (string, journal.GitPart) {
	if c.Has(journal.OfMove) || journal.IsAside(c.Path) {
		return "", journal.NotGit
	}
	dir, part := p.classify.Git(c.Path)
	if c.From != "" {
		if from, _ := p.classify.Git(c.From); from != dir || part == journal.GitSetup {
			return "", journal.NotGit
		}
	}
	return dir, part
}

// insists holds if the user has named a git folder, to have it rewound regardless.
func (p *planner) insists(dir string) bool {
	return p.request.Force && slices.ContainsFunc(p.request.Paths, func(path string) bool { return within(path, dir) })
}

func (p *planner) repository(dir string) *repository {
	r := p.repositories[dir]
	if r != nil {
		return r
	}
	r = &repository{planner: p, dir: dir, changes: p.inGit[dir], moved: map[string]bool{}, named: map[string]bool{}}
	p.repositories[dir] = r
	if r.made = r.began("HEAD") && r.began("config") && p.at(dir+"/objects").want.Kind == Dir; r.made {
		p.leave(dir, neverDeleted)
	} else {
		r.revertRefs()
	}
	return r
}

// began reports whether the steps made a file that was not there.
func (r *repository) began(name string) bool {
	i := slices.IndexFunc(r.changes, func(c *journal.Change) bool { return c.Path == r.dir+"/"+name && !c.Has(journal.OfRef) })
	return i >= 0 && r.changes[i].Old.Kind == Absent
}

// common is the folder that has a linked worktree's branches and objects.
func (r *repository) common() string {
	if above := parent(r.dir); path.Base(above) == "worktrees" {
		return parent(above)
	}
	return r.dir
}

func (r *repository) revert(c *journal.Change, part journal.GitPart) {
	if r.made || c.Has(journal.OfRef) {
		return
	}
	s := r.at(c.Path)
	switch isFolder := c.Old.Kind == Dir || c.New.Kind == Dir; {
	case part == journal.GitSetup, part == journal.GitRef && r.byFile, c.Has(journal.ModeOnly):
		r.planner.revert(c)
	case part == journal.GitObject:
		if c.From != "" && r.at(c.From).want.Kind == Absent || c.Old.Kind != Absent && (s.want.Kind == Absent || r.isAsLeft(s, c)) {
			r.planner.revert(c)
		}
	case part == journal.GitRef:
		// A ref that was written in place, as git never does, is a file like any other.
		inPlace := c.Old.Kind == File && c.New.Kind == File && c.Old.Inode == c.New.Inode && !r.named[c.Path]
		if inPlace || c.Old.Kind == Dir && s.want.Kind == Absent {
			r.planner.revert(c)
		}
	case r.held && (!isFolder || c.Old.Kind == Absent):
	case r.insists(r.dir), r.isAsLeft(s, c):
		r.planner.revert(c)
	case part != journal.GitIndex:
		// A log that has grown since stays.
	case r.sameIndex(r.dir, s.want, item{Version: c.New}):
		s.want = item{Version: c.Old}
	case !r.sameIndex(r.dir, s.want, item{Version: c.Old}):
		r.leave(c.Path, "something else was staged since")
	}
}

// sameIndex looks past the stat data that git status refreshes.
func (p *planner) sameIndex(dir string, a, b item) bool {
	gist := func(it item) string {
		if it.Text != "" || it.Kind != File {
			return it.Text
		}
		data, _ := p.read(&it, maxReadBytes)
		return journal.Gist(data, viewFolder{p.view, dir})
	}
	first := gist(a)
	return first != "" && first == gist(b) || p.same(a, b)
}

func (r *repository) revertRefs() {
	var refs, files []*journal.Change
	for _, c := range r.changes {
		if _, part := r.classify.Git(c.Path); part != journal.GitRef || !touches(c, r.request.Paths) {
			continue
		} else if c.Has(journal.OfRef) {
			refs, r.named[c.Path] = append(refs, c), true
		} else {
			files = append(files, c)
		}
	}
	if len(refs)+len(files) == 0 {
		return
	}
	// A ref that cannot be read counts as moved.
	now, _ := journal.Refs(viewFolder{r.view, r.dir})
	goal := r.goalOf(refs, now)
	if r.byFile = len(r.moved) == 0 && r.untouched(files); r.byFile {
		return
	}
	differing := journal.RefChanges(r.dir, now, goal)
	if len(differing) > 0 && r.at(r.dir+"/reftable/tables.list").want.Kind == File {
		r.appendTable(differing)
		return
	}
	var deleted []string
	for _, c := range differing {
		if c.New.Kind == Absent {
			r.at(c.Path).want, deleted = item{}, append(deleted, c.Path[len(r.dir)+1:])
		} else {
			r.write(c.Path, c.New.Text+"\n")
		}
	}
	r.unpack(deleted)
}

// goalOf returns the refs with the changes taken back, but for those that have to stay.
func (r *repository) goalOf(changes []*journal.Change, now map[string]string) map[string]string {
	goal := maps.Clone(now)
	hold := func(name, why string) {
		if r.moved[name], goal[name] = true, now[name]; why == refMoved {
			r.stuck = append(r.stuck, Note{r.dir + "/" + name, why})
		}
		r.leave(r.dir+"/"+name, why)
	}
	for _, c := range slices.Backward(changes) {
		switch name := c.Path[len(r.dir)+1:]; {
		case r.moved[name]:
		case goal[name] == c.New.Text, goal[name] == c.Old.Text, r.insists(r.dir):
			goal[name] = c.Old.Text
		default:
			hold(name, refMoved)
		}
	}
	for _, name := range r.pruned(now, goal) {
		r.moved[name], goal[name] = true, now[name]
		r.at(r.dir + "/" + name).dispute("git has pruned the commit that it named")
	}
	branch, _ := strings.CutPrefix(now["HEAD"], "ref: ")
	if r.held = r.moved["HEAD"] || r.repository(r.common()).moved[branch]; r.held && goal["HEAD"] != now["HEAD"] {
		hold("HEAD", "its branch was moved since")
	}
	if goal["HEAD"] == now["HEAD"] && goal[branch] == "" && slices.ContainsFunc(changes, func(c *journal.Change) bool { return c.Path == r.dir+"/"+branch }) && now[branch] != "" && !r.movedHead(branch) {
		hold(branch, "the branch is checked out")
	}
	return goal
}

// movedHead reports whether the steps committed on a branch while it was checked
// out, as a repository's first commit does. Git then writes HEAD's log too.
func (r *repository) movedHead(branch string) bool {
	return r.began("logs/HEAD") && r.began("logs/"+branch)
}

// pruned lists the refs that would name an object which is gone.
func (r *repository) pruned(now, goal map[string]string) (names []string) {
	common := r.common()
	restoresObjects := slices.ContainsFunc(r.inGit[common], func(c *journal.Change) bool {
		return within(c.Path, common+"/objects") && c.Old.Kind != Absent
	})
	// The folder may not be where the disk has it, if the steps moved it too.
	if objects := r.at(common + "/objects"); restoresObjects || objects.disk.Kind != Dir || r.at(common+"/objects/info/alternates").want.Kind != Absent {
		return nil
	}
	has, done := gitdir.HasObject(journal.Folder{Roots: r.roots, Path: common})
	defer done()
	for name, text := range goal {
		if id := gitdir.ParseID(text); text != now[name] && id != "" && !has(id) {
			names = append(names, name)
		}
	}
	return names
}

// untouched reports whether each file went from one of the changes to the next,
// and from the last to the present, with nobody in between.
func (r *repository) untouched(changes []*journal.Change) bool {
	state := map[string]item{}
	for _, c := range slices.Backward(changes) {
		now, seen := state[c.Path]
		if !seen {
			now = r.at(c.Path).want
		}
		if c.Has(journal.ModeOnly) || c.Old.Kind != File && c.New.Kind != File {
			continue
		} else if c.From != "" || !r.same(now, item{Version: c.New}) {
			return false
		}
		state[c.Path] = item{Version: c.Old}
	}
	return true
}

func (r *repository) write(path, text string) {
	like := r.at(r.dir).want.Version
	like.Mode &= 0o666
	r.at(path).want = written(text, like)
}

// unpack takes refs out of packed-refs, each with the line that peels it.
func (r *repository) unpack(names []string) {
	s := r.at(r.dir + "/packed-refs")
	if len(names) == 0 || s.want.Kind != File {
		return
	}
	data, err := r.read(&s.want, maxReadBytes)
	if err != nil {
		s.refuse(Unreadable.String())
		return
	}
	var rest strings.Builder
	dropping := false
	for line := range strings.Lines(string(data)) {
		if _, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); line[0] != '^' {
			_, dropping = slices.BinarySearch(names, name)
		}
		if !dropping {
			rest.WriteString(line)
		}
	}
	if rest.Len() != len(data) {
		r.write(s.path, rest.String())
	}
}

// appendTable sets refs in a repository that keeps them in reftables.
func (r *repository) appendTable(changes []journal.Change) {
	refs := map[string]gitdir.Ref{}
	for _, c := range changes {
		ref := gitdir.Ref{ID: gitdir.ParseID(c.New.Text)}
		if target, symbolic := strings.CutPrefix(c.New.Text, "ref: "); symbolic {
			ref.Target = target
		}
		refs[c.Path[len(r.dir)+1:]] = ref
	}
	list := r.dir + "/reftable/tables.list"
	name, table, tables, err := gitdir.NextReftable(viewFolder{r.view, r.dir}, refs)
	if err != nil {
		r.at(list).refuse(err.Error())
		return
	}
	r.write(r.dir+"/reftable/"+name, string(table))
	r.write(list, tables)
}
