package rule

import (
	"fmt"
	"slices"
	"strings"

	"realm/spec"
	"realm/spec/change"
)

// Change is what is asked for.
type Change struct {
	Op change.Op
	// From is empty for a Link of a file that has no name.
	Path, From string
	// Kind is what is at Path now.
	Kind   Kind
	Target string
	// Content is a Create's or a Write's, if Known. Without it, a file whose
	// content decides is staged.
	Content []byte
	Known   bool
	// Tool is set for a file tool's change.
	Tool bool
}

// makes returns the kind of the new thing that the change puts at Path.
func (c *Change) makes() Kind {
	switch c.Op {
	case change.Create, change.Write, change.Link:
		return Regular
	case change.Mkdir:
		return Folder
	case change.Symlink:
		return Link
	case change.Mknod:
		return Other
	}
	return Absent
}

// Refusal says why a change may not be made.
type Refusal struct {
	// Path is the one that a rule applies to, and Reason completes a sentence about it.
	Path, Reason string
	// Key is the policy key that lists Rule, if one does.
	Rule, Key  string
	Credential bool
}

// Verdict is the answer. The zero value allows the change with nothing more to do.
type Verdict struct {
	Refusal *Refusal
	// Stage says that the content must be judged before it reaches the file,
	// which meanwhile holds Initial if it is new.
	Stage   bool
	Initial string
	// Alone says that the answer holds only if no other change is under way.
	Alone bool
	// Vetted are the files whose present content the answer rests on. No command
	// may be left with a way to write to them.
	Vetted []string
	// Sources will have claims, and Repositories will be new git folders.
	Sources, Repositories []string
	// Notable will have names that a credential rule may match.
	Notable []string
	// Restoring says that a protected file is removed or staged only so that it
	// can be written as the user had it.
	Restoring bool
}

// decision is one Decide under way.
type decision struct {
	Verdict
	c             *Change
	before, after World
}

// Decide answers whether a command or a file tool may make a change.
func Decide(w World, c Change) Verdict {
	d := &decision{c: &c, before: w, after: after{w, &c}}
	if !writable(w, c.Path) {
		return Verdict{}
	}
	if c.Kind != Absent && d.isHidden(c.Path, c.Kind) {
		return d.Verdict
	}
	switch c.Op {
	case change.Remove:
		d.leaves(c.Path, c.Kind)
	case change.Rename:
		d.moves(c.From, c.Path, w.Kind(c.From), false)
	case change.Exchange:
		d.moves(c.From, c.Path, w.Kind(c.From), false)
		d.moves(c.Path, c.From, c.Kind, false)
	case change.Link:
		d.links()
	case change.Chmod, change.Annotate, change.Touch:
		d.marks()
	default:
		if c.Tool {
			d.makesParents()
		}
		d.arrives(c.Path, c.makes())
	}
	if d.Refusal != nil {
		return Verdict{Refusal: d.Refusal}
	}
	return d.Verdict
}

// refuse keeps the first reason.
func (d *decision) refuse(path string, r role, format string, args ...any) {
	if d.Refusal == nil {
		d.Refusal = &Refusal{Path: path, Reason: fmt.Sprintf(format, args...), Rule: r.rule, Key: r.key}
	}
}

const reasonProtected = "is protected, because the host runs or obeys it"

func (d *decision) isHidden(path string, kind Kind) bool {
	rule := d.before.Hidden(path, kind)
	if rule != "" && d.Refusal == nil {
		d.Refusal = &Refusal{Path: path, Reason: "is a credential", Rule: rule, Credential: true}
	}
	return rule != ""
}

// moves judges a rename as the removal of all that it takes away, and the making
// of all that it brings. inFolder is set for what only goes along with its folder.
func (d *decision) moves(from, to string, kind Kind, inFolder bool) {
	if rule := d.before.Hidden(from, kind); rule != "" {
		// A credential's mask would move with it, but the next session knows it only by its
		// path. So it may move only with its folder, and only to a path that a rule still hides.
		if !inFolder || kind != Other && !d.isCredential(to, from, kind) {
			d.isHidden(from, kind)
		}
		return
	}
	// A package manager renames whole folders of dependencies, and one may hold a repository
	// with hooks. Those are not judged if they stay among dependencies and keep their role.
	old := roleOf(d.before, from, kind)
	if !inFolder || old.gitDir == "" || !d.installed(from) || !d.installed(to) || roleOf(d.after, to, kind).class != old.class {
		d.leavesAs(from, kind, old)
		d.arrives(to, kind)
	}
	if kind != Folder || d.Refusal != nil {
		return
	}
	entries, err := d.before.List(from)
	if err != nil {
		d.refuse(from, role{rule: "a folder that cannot be listed"}, "may hold anything")
	}
	for _, e := range entries {
		if d.Refusal == nil {
			d.moves(from+"/"+e.Name, to+"/"+e.Name, e.Kind, true)
		}
	}
}

// isCredential judges the name path, with the content that is at content now.
func (d *decision) isCredential(path, content string, kind Kind) bool {
	t := d.before.Tree(path)
	v := t.Rules.Credential(t.Name(path), kind == Folder, func() []byte {
		text, _ := d.before.Read(content, spec.HeadBytes)
		return text
	})
	return v.Denied && !v.Installed(t.Name(path))
}

// installed reports whether path lies among dependencies, which must stay removable.
func (d *decision) installed(path string) bool {
	t := d.before.Tree(path)
	return t != nil && spec.Dependency(t.Name(path)) != ""
}

func (d *decision) links() {
	kind := Regular
	if from := d.c.From; from != "" {
		kind = d.before.Kind(from)
		switch r := roleOf(d.before, from, kind); {
		case d.isHidden(from, kind):
		case r.byContent():
			d.Alone, d.Vetted = true, append(d.Vetted, from)
		case r.class != ordinary:
			d.refuse(from, r, reasonProtected)
		}
	}
	d.arrives(d.c.Path, kind)
}

// marks judges a change of mode, times or attributes.
func (d *decision) marks() {
	path := d.c.Path
	d.noteName(path, d.c.Kind)
	switch r := roleOf(d.before, path, d.c.Kind); r.class {
	case protected:
		if d.c.Op == change.Chmod || !isRegenerated(d.before, path) {
			d.refuse(path, r, reasonProtected)
		}
	case hook, otherWorktree:
		if !d.installed(path) {
			d.refuse(path, r, reasonProtected)
		}
	case config:
		// If a command made this config unreadable, the guard could not learn which programs it
		// names, and would not protect them.
		if d.c.Op != change.Touch && len(d.hazards(d.before, path, r)) > 0 {
			d.refuse(path, r, reasonProtected)
		}
	}
}

func (d *decision) makesParents() {
	for dir, _ := Split(d.c.Path); d.before.Tree(dir) != nil && d.before.Kind(dir) == Absent; dir, _ = Split(dir) {
		defer d.arrives(dir, Folder)
	}
}

// arrives judges one name that the change makes or gives new content.
func (d *decision) arrives(path string, kind Kind) {
	t := d.before.Tree(path)
	if t == nil {
		return
	}
	dir, name := Split(path)
	d.noteName(path, kind)
	d.arrivesAs(path, kind, roleOf(d.after, path, kind))
	if d.c.Op == change.Write {
		return
	}
	if kind != Folder {
		d.standsInTheWay(path, kind, t)
	}
	switch {
	case kind == Folder && name == ".git":
		d.startsRepository(path)
	case isMarker(name) && d.before.Tree(dir) != nil && !slices.Contains(d.Repositories, dir):
		// HEAD, objects and refs together make a git folder. Two changes at once could each
		// bring a part while neither saw the whole, so this one runs alone.
		was := Within(d.c.Path, dir) && d.c.Path != dir && IsGitDir(d.before, dir)
		if d.Alone = d.Alone || !was; !was && IsGitDir(d.after, dir) {
			d.startsRepository(dir)
			d.adopts(dir, dir)
		}
	}
}

func (d *decision) noteName(path string, kind Kind) {
	if d.before.Tree(path).Notable(path, kind) {
		d.Notable = append(d.Notable, path)
	}
}

// unknown reports whether path is the file whose content is yet to be written.
func (d *decision) unknown(path string) bool {
	return path == d.c.Path && !d.c.Known && (d.c.Op == change.Create || d.c.Op == change.Write)
}

func (d *decision) arrivesAs(path string, kind Kind, r role) {
	switch {
	case r.class == ordinary:
		if kind == Link {
			d.linkInGit(path)
		}
	case r.class == protected:
		d.arrivesProtected(path, kind, r)
	case r.class == hooksFolder && kind == Folder:
	case r.class == otherWorktree && kind == Regular && d.c.Op == change.Rename && strings.HasSuffix(path, "/logs/HEAD"):
		// Git gc expires the reflogs of every worktree.
	case r.class == instructions && kind == Link:
		d.Alone, d.Sources = true, append(d.Sources, path)
		d.vetImports(path, r)
	case r.class == instructions && kind == Other:
	case r.class == hook:
		d.refuse(path, r, "is a hook, which the host's git would run")
	case !r.byContent() || kind != Regular || d.c.Tool && r.class != instructions || d.isOwn(path):
		d.refuse(path, r, reasonProtected)
	case d.unknown(path):
		d.stage(path, r)
	default:
		if d.Alone = true; !d.c.Known || path != d.c.Path {
			d.Vetted = append(d.Vetted, path)
		}
		d.vet(path, r)
	}
}

// standsInTheWay judges what is no folder where a claim expects one.
func (d *decision) standsInTheWay(path string, kind Kind, t *Tree) {
	if kind == Link && t.Workspace && t.Rules.LeadsTo(t.Name(path)) && t.Rules.Unprotected(t.Name(path), false) == "" {
		d.refuse(path, role{rule: "a link in place of a folder that holds protected paths"}, "would decide what the host finds there")
	}
	for _, c := range slices.Concat(d.before.Claims(path), d.before.Below(path)) {
		switch r := (role{rule: c.Rule}); {
		case d.after.Kind(c.Source) == Absent || c.Source == path || t.Rules.Unprotected(t.Name(path), false) != "":
		case c.Kind == Passes && (kind == Link || c.Path == path), c.Kind == Protects && kind == Link:
			d.refuse(path, r, "would lead the host from %q to another place", d.shown(c.Source))
		case (c.Kind == Imports || c.Kind == Reads) && kind == Link:
			d.Alone = true
			d.vetImports(c.Source, r)
		}
	}
}

func (d *decision) leaves(path string, kind Kind) {
	d.leavesAs(path, kind, roleOf(d.before, path, kind))
}

// leavesAs judges one name that the change takes away. Taking a file away makes
// the host run nothing, but it may switch off a check that the user relies on.
func (d *decision) leavesAs(path string, kind Kind, r role) {
	dir, name := Split(path)
	switch {
	case r.class == ordinary && name != ".git":
	case d.installed(path) && r.key == "":
	case r.class == protected:
		d.leavesProtected(path, kind, r)
	case r.class == hook, r.class == otherWorktree:
		d.refuse(path, r, reasonProtected)
	case r.class == instructions, r.class == todo:
	case d.isOwn(path) || r.class != ordinary && d.isOwn(r.gitDir):
		if r.class == ordinary {
			r.rule = RuleGit
		}
		d.refuse(path, r, "is part of the workspace's own repository")
	case r.class == config && len(d.hazards(d.before, path, r)) > 0:
		d.refuse(path, r, "has settings that only the user may change")
	}
	// Taking this name away makes dir an ordinary folder, whose hooks and config a command
	// could rewrite before it put the name back. So judge it as their removal.
	if isMarker(name) && d.after.Kind(dir) == Folder && IsGitDir(d.before, dir) && !IsGitDir(d.after, dir) {
		hooks, _ := d.before.List(dir + "/hooks")
		for _, e := range hooks {
			d.leaves(dir+"/hooks/"+e.Name, e.Kind)
		}
		if d.before.Kind(dir+"/config") != Absent {
			d.leaves(dir+"/config", Regular)
		}
	}
}

// shown is how a path is named to the user.
func (d *decision) shown(path string) string {
	if root := d.before.Host().Root; Within(path, root) {
		return Relative(root, path)
	}
	return path
}
