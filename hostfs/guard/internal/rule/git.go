package rule

import (
	"fmt"
	"slices"
	"strings"

	"realm/hostfs/gitdir"
)

// This file judges the files in a git folder by what they hold. It keeps one
// thing true, whatever the order in which a folder is filled: no git folder in
// a writable tree holds anything of a command's that makes git run a program.

// isOwn reports whether path is the git folder or pointer of the workspace's own
// checkout, or the commondir that ties them, as the user made them.
func (d *decision) isOwn(path string) bool {
	w, root := d.before, d.before.Host().Root
	if path == "" || w.Kind(root+"/.git") == Absent || w.Made(root+"/.git") || w.Kind(path) == Absent {
		return false
	}
	if t := w.Tree(path); t == nil || t.Rules.Unprotected(t.Name(path), true) != "" {
		return false
	}
	r := repositoryAt(pointee(w, root).End)
	return path == root+"/.git" || path == r.Own || path == r.Common || path == r.Own+"/commondir"
}

// linkedCommonDir is what git writes in a linked worktree's commondir.
const linkedCommonDir = "../..\n"

func (d *decision) stage(path string, r role) {
	d.Stage, d.Alone = true, true
	if r.class == commonDir {
		// Git reads it back at once, and there is only one thing that it may say.
		d.Initial = linkedCommonDir
		d.vetCommonDir(path, r, []byte(d.Initial))
	}
}

// vet judges a regular file's new content.
func (d *decision) vet(path string, r role) {
	if r.class == instructions {
		d.Sources = append(d.Sources, path)
		d.vetImports(path, r)
		return
	}
	limit := int64(gitdir.MaxConfigBytes)
	if r.class == pointer || r.class == commonDir {
		limit = maxPointerBytes
	}
	content, err := d.after.Read(path, limit)
	if err != nil {
		d.refuse(path, r, "cannot be checked: it must be readable, and at most %d bytes", limit)
		return
	}
	switch r.class {
	case config:
		d.vetConfig(path, r)
	case commonDir:
		d.vetCommonDir(path, r, content)
	case pointer:
		d.vetPointer(path, r)
	case todo:
		var old []string
		rel := Relative(r.gitDir, path)
		if text, err := d.before.Read(path, limit); err == nil && IsGitDir(d.before, r.gitDir) {
			old = gitdir.Obeyed(rel, text)
		}
		for _, run := range gitdir.Obeyed(rel, content) {
			if !slices.Contains(old, run) {
				d.refuse(path, r, "would have the host's git run a command when it goes on")
			}
		}
	}
}

// hazards returns the settings of a config that only the user may make, in
// order. A file that cannot be read or parsed has one that stands for the rest.
func (d *decision) hazards(w World, path string, r role) []gitdir.Setting {
	if w.Kind(path) == Absent {
		return nil
	}
	text, err := w.Read(path, gitdir.MaxConfigBytes)
	if err != nil || w.Hidden(path, Regular) != "" {
		return []gitdir.Setting{{}}
	}
	settings, err := gitdir.ParseConfig(text)
	settings = slices.DeleteFunc(settings, func(s gitdir.Setting) bool { return IsData(w, r.gitDir, s) })
	if err != nil {
		settings = append(settings, gitdir.Setting{})
	}
	return settings
}

// IsData reports whether a command may put a setting in a git folder's config.
func IsData(w World, gitDir string, s gitdir.Setting) bool {
	// A submodule's git folder names its checkout.
	return s.Harmless() || s.Key() == "core.worktree" && staysInside(w, Follow(w, gitDir, s.Value))
}

// staysInside refuses links, which could be changed later, and what the host would follow out of a fork.
func staysInside(w World, r Route) bool { return len(r.Links) == 0 && !r.Mapped && writable(w, r.End) }

func (d *decision) vetConfig(path string, r role) {
	var old []gitdir.Setting
	if IsGitDir(d.before, r.gitDir) {
		old = d.hazards(d.before, path, r)
	}
	now := d.hazards(d.after, path, r)
	if slices.Contains(now, gitdir.Setting{}) {
		d.refuse(path, r, "would not be valid git config")
	} else if !slices.Equal(old, now) {
		var keys []string
		for _, s := range slices.Concat(now, old) {
			if key := fmt.Sprintf("%.64q", s.Key()); slices.Contains(now, s) != slices.Contains(old, s) && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		d.refuse(path, r, "may change only in settings that are plain data, and not in %s", strings.Join(append(keys[:min(len(keys), 5)], "any other that the host's git would run or obey"), ", or "))
	}
	d.startsCheckout(r.gitDir)
}

func (d *decision) vetCommonDir(path string, r role, content []byte) {
	common := repositoryAt(r.gitDir).Common
	route := Follow(d.after, r.gitDir, firstPath(content))
	direct := !slices.ContainsFunc(route.Left, func(dir string) bool { return !Within(r.gitDir, dir) })
	if common == r.gitDir || route.End != common || !direct || !staysInside(d.after, route) {
		d.refuse(path, r, "would have the host's git take its hooks and config from elsewhere")
	}
}

// vetPointer need not look at the git folder itself: inside a writable tree,
// whatever is one, or becomes one, has been judged as such.
func (d *decision) vetPointer(path string, r role) {
	top, _ := Split(path)
	route := pointee(d.after, top)
	inside := staysInside(d.after, route) || isForksWorktree(d.after, top, route)
	if kind := d.after.Kind(route.End); route.End != path && (!inside || kind != Folder && kind != Absent) {
		d.refuse(path, r, "leads to a git folder that Realm cannot check")
	}
	d.startsCheckout(path)
}

func (d *decision) startsRepository(dir string) {
	d.Repositories = append(d.Repositories, dir)
	d.startsCheckout(dir)
}

// startsCheckout judges what a git folder or pointer will claim. The user's
// settings may name a program by a path from the top of any checkout, and a
// command could have put its own there first.
func (d *decision) startsCheckout(source string) {
	d.Alone, d.Sources = true, append(d.Sources, source)
	for _, c := range Claims(d.after, source) {
		already := slices.ContainsFunc(d.before.Claims(c.Path), func(old Claim) bool { return old.Kind == Protects })
		if c.Kind == Protects && !c.Guess && !already && roleOf(d.before, c.Path, d.before.Kind(c.Path)).class != protected {
			d.vouch(c.Path, role{rule: c.Rule})
		}
	}
}

// adopts judges what a folder already holds when it becomes a git folder.
func (d *decision) adopts(gitDir, dir string) {
	entries, err := d.after.List(dir)
	if err != nil {
		d.refuse(dir, role{rule: RuleGit}, "would be part of a git folder, and cannot be listed")
	}
	for _, e := range entries {
		path := dir + "/" + e.Name
		if r := roleOf(d.after, path, e.Kind); r.gitDir == gitDir && d.isHidden(path, e.Kind) {
			return
		} else if r.gitDir == gitDir || r.class == ordinary {
			d.arrivesAs(path, e.Kind, r)
		}
		if e.Kind == Folder && d.Refusal == nil && gitFolderOf(d.after, path+"/x") == gitDir {
			d.adopts(gitDir, path)
		}
	}
}

// linkInGit keeps a link from leading the host's git out of its folder, where it
// would write what a command chose, or from leading it to its own config.
func (d *decision) linkInGit(path string) {
	gitDir := gitFolderOf(d.after, path)
	if gitDir == "" {
		return
	}
	dir, name := Split(path)
	// With such a link, git init tries whether links work, and turns them off if not.
	if target, _ := d.after.Readlink(path); target == "testing" && len(name) == len("tXXXXXX") && name[0] == 't' {
		return
	}
	route := Follow(d.after, dir, name)
	end := route.End
	if kind := d.after.Kind(end); route.Mapped || !Within(end, gitDir) || name != "HEAD" && kind != Regular || roleOf(d.after, end, Regular).class != ordinary {
		d.refuse(path, role{rule: "a link in a git folder"}, "would lead the host's git to a file that is not its own")
	}
	d.Alone = true
}
