package guard

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"realm/hostfs/gitdir"
	"realm/hostfs/watch"
	"realm/spec"
)

// standing says how a git folder, or a pointer to one, is kept harmless.
type standing int

const (
	// established has masks on its hooks and config.
	established standing = iota
	// scratch was made by a call. It has no masks, and is cleaned after each call.
	scratch
	// installed lies among dependencies, which must stay removable. What
	// changes in it during the session is cleaned as in a scratch one.
	installed
)

type repository struct {
	id       identity
	standing standing
}

type repositories struct {
	// gitDirs are the folders that git would take for a repository's own.
	gitDirs map[string]repository
	// pointers are the files and links named .git.
	pointers map[string]repository
	// vouched holds what has been established, in case the host moves it during a call.
	vouched map[identity]bool
}

func newRepositories() repositories {
	return repositories{gitDirs: map[string]repository{}, pointers: map[string]repository{}, vouched: map[identity]bool{}}
}

// isGitDir errs on the side of yes. Git asks for these names and not for the
// folder's own, so a bare repository can lie anywhere.
func (g *Guard) isGitDir(dir string) bool {
	return filepath.Base(dir) == ".git" ||
		g.exists(dir+"/HEAD") && (g.exists(dir+"/commondir") || g.exists(dir+"/objects") && g.exists(dir+"/refs"))
}

// discover notes the repository that a change to path may have made.
func (g *Guard) discover(path string, how manner) {
	switch filepath.Base(path) {
	case "index.lock", "config.lock":
		g.noteLock(path)
		return
	case "HEAD", "objects", "refs", "commondir":
		if !g.isGitDir(filepath.Dir(path)) {
			return
		}
	case ".git":
	default:
		return
	}
	found := path
	if filepath.Base(path) != ".git" {
		found = filepath.Dir(path)
	}
	f, err := g.stat(found)
	if g.failed(found, err) {
		return
	}
	set, other := g.pointers, g.gitDirs
	if f.isDir() {
		set, other = other, set
	}
	delete(other, found)
	before, known := set[found]
	if known && before.id == f.id {
		return
	}
	r := repository{id: f.id}
	switch {
	case g.vouched[f.id] || known && before.standing == established && !f.isDir():
	case spec.Dependency(g.ruleName(found)) != "" && g.starting:
		r.standing = installed
	case spec.Dependency(g.ruleName(found)) != "" || g.byWorkload(found) && !g.pardoned[found]:
		r.standing = scratch
	case how == patiently && g.isBeingMade(found, f):
		g.postponed[path] = true
		return
	case !g.starting && g.writable(found):
		g.reportHazards(found, f)
	}
	if r.standing == established {
		g.vouched[f.id] = true
	}
	set[found], g.excludesStale = r, true
}

const (
	// afterCheckout is how long git, or a script, may go on setting up a repository.
	afterCheckout = 2 * time.Second
	// longestClone is how long one that has no checkout yet is waited for.
	longestClone = 10 * time.Minute
)

// isBeingMade guesses whether a `git clone` in a shell is still to write its
// config. The next call protects the repository in any case.
func (g *Guard) isBeingMade(path string, f file) bool {
	quiet := time.Since(time.Unix(0, f.stamp.changed))
	return quiet < afterCheckout || quiet < longestClone && f.isDir() && !g.exists(path+"/index")
}

func (g *Guard) reportHazards(path string, f file) {
	if found := g.hazards(path, f); len(found) > 0 {
		g.notify(KindProtected, "check it before you run git there",
			"the repository %q appeared outside any foreground call and is protected from now on, but %s", g.shown(path), g.describe(found))
	}
}

// pointee returns the hops to the git folder that a .git file or link names.
func (g *Guard) pointee(pointer string) []string {
	hops := route(filepath.Dir(pointer), ".git")
	text, err := g.read(hops[len(hops)-1], 4096)
	if target, ok := strings.CutPrefix(firstPath(text), "gitdir: "); err == nil && ok {
		return append(hops, route(filepath.Dir(pointer), target)...)
	}
	return hops
}

// firstPath reads a file that holds one path, as git does.
func firstPath(text []byte) string {
	path, _, _ := strings.Cut(strings.TrimRight(string(text), "\r\n"), "\x00")
	return path
}

// gitDirOf returns the git folder of the checkout whose top is dir, if it is one.
func (g *Guard) gitDirOf(dir string) string {
	if _, ok := g.gitDirs[dir+"/.git"]; ok {
		return dir + "/.git"
	}
	if _, ok := g.pointers[dir+"/.git"]; ok {
		hops := g.pointee(dir + "/.git")
		return hops[len(hops)-1]
	}
	return ""
}

// commonDir returns the git folder that holds dir's objects, hooks and config.
func (g *Guard) commonDir(dir string) string {
	if text, err := g.read(dir+"/commondir", 4096); err == nil && isLinked(dir) {
		return destination(dir, firstPath(text))
	}
	return dir
}

// isLinked reports whether dir lies where git keeps a linked worktree's files.
func isLinked(dir string) bool { return filepath.Base(filepath.Dir(dir)) == "worktrees" }

func (g *Guard) reviewRepositories() {
	for _, set := range []map[string]repository{g.gitDirs, g.pointers} {
		maps.DeleteFunc(set, func(path string, _ repository) bool {
			_, err := g.stat(path)
			return watch.Gone(err)
		})
	}
	for _, pointer := range slices.Sorted(maps.Keys(g.pointers)) {
		if g.pointers[pointer].standing != established {
			continue
		}
		hops := g.pointee(pointer)
		dir := hops[len(hops)-1]
		for _, hop := range append(hops[:len(hops)-1], pointer) {
			if g.writable(hop) {
				g.protect(hop, ".git", true)
			}
		}
		if r, ok := g.gitDirs[dir]; ok && r.standing == established {
			g.protectConfigured(dir, filepath.Dir(pointer))
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(g.gitDirs)) {
		if !g.writable(dir) {
			continue
		}
		if !isLinked(dir) && g.exists(dir+"/commondir") && g.options.Quarantine != "" && !g.starting {
			g.confiscate(hazard{path: dir + "/commondir", reason: reasonCommonDir})
		}
		if g.gitDirs[dir].standing == established {
			g.protectGitDir(dir)
		}
	}
}

func (g *Guard) protectGitDir(dir string) {
	if g.earlier[dir+"/config"] == "" && g.rules.Unprotected(g.ruleName(dir+"/config"), false) == "" || g.sighted[dir] {
		g.pinParents(dir + "/config")
	}
	for _, name := range []string{"hooks", "config", "config.worktree", "commondir"} {
		g.protect(dir+"/"+name, ".git/"+name, g.earlier[dir+"/"+name] == "")
	}
	// Hooks run at the top of the checkout, or in a bare repository's folder.
	top := dir
	if filepath.Base(dir) == ".git" {
		top = filepath.Dir(dir)
	}
	g.protectConfigured(dir, top)
}

// maxIncludes bounds the files that one repository's config draws in.
const maxIncludes = 32

// protectConfigured protects the paths that a repository's config names.
func (g *Guard) protectConfigured(dir, top string) {
	files := []string{g.commonDir(dir) + "/config", dir + "/config.worktree"}
	for i := 0; i < min(len(files), maxIncludes); i++ {
		from, name := filepath.Split(files[i])
		path := destination(filepath.Clean(from), name)
		if g.suspects[path] != "" {
			continue
		}
		text, _ := g.read(path, gitdir.MaxConfigBytes)
		config, _ := gitdir.ParseConfig(text)
		for _, s := range config {
			value := expandHome(s.Value)
			switch {
			case value == "":
			case s.Key() == "core.hookspath":
				g.protectHooksPath(top, value)
			case s.Key() == "core.fsmonitor" && strings.Contains(value, "/"):
				g.demand(top, strings.Fields(value)[0], "core.fsmonitor")
			case s.Name == "path" && (s.Section == "include" || s.Section == "includeif"):
				g.demand(filepath.Clean(from), value, "a file that git's config includes")
				files = append(files, destination(filepath.Clean(from), value))
			}
		}
	}
}

func (g *Guard) protectHooksPath(top, value string) {
	// Husky's hooks are stubs in .husky/_ that run the scripts beside that folder.
	if filepath.Base(value) == "_" {
		g.demand(top, filepath.Dir(filepath.Clean(value)), "core.hooksPath")
	}
	g.demand(top, value, "core.hooksPath")
}
