package guard

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"realm/hostfs/watch"
	"realm/spec"
)

const ruleBinary = "a program that Realm is running"

type protections struct {
	// ruled are the outermost paths that a pattern protects.
	ruled map[string]string
	// demanded is every path to protect, whether or not it exists, as of the
	// last review; earlier is the same as of the one before.
	demanded, earlier map[string]string
	// protected paths have their mask.
	protected map[string]mark
	// suspects appeared during a call, and are judged by each sweep.
	suspects map[string]string
	// pardoned paths were restored from quarantine by the user.
	pardoned map[string]bool
	// sighted are the paths that have changed, during a review.
	sighted map[string]bool
}

func newProtections() protections {
	return protections{
		ruled: map[string]string{}, demanded: map[string]string{}, protected: map[string]mark{},
		suspects: map[string]string{}, pardoned: map[string]bool{},
	}
}

// pattern returns the rule that protects path by its name. Git's files are
// left to the repositories, which know more.
func (g *Guard) pattern(path string, isDir bool) string {
	v := g.rules.Protected(g.ruleName(path), isDir)
	if !v.Denied || v.Key == "" && (strings.HasPrefix(v.Rule, ".git") || !spec.Within(path, g.options.Root)) {
		return ""
	}
	return v.Rule
}

func (g *Guard) judgeProtection(path string, f file) {
	rule := g.pattern(path, f.isDir())
	if rule == "" || !g.writable(path) {
		return
	}
	for dir := range g.ancestors(filepath.Dir(path)) {
		if outer := g.pattern(dir, true); outer != "" {
			path, rule = dir, outer
		}
	}
	g.ruled[path] = rule
}

// review works out afresh what is to be protected, and masks what is not yet.
func (g *Guard) review(sighted map[string]bool) {
	g.earlier, g.demanded, g.sighted = g.demanded, map[string]string{}, sighted
	for _, path := range slices.Sorted(maps.Keys(g.ruled)) {
		if _, err := g.stat(path); watch.Gone(err) {
			delete(g.ruled, path)
		} else {
			g.protect(path, g.ruled[path], false)
		}
	}
	for _, binary := range g.options.Binaries {
		g.demand("/", binary, ruleBinary)
	}
	g.reviewRepositories()
	maps.DeleteFunc(g.suspects, func(path, _ string) bool { return g.demanded[path] == "" })
	maps.DeleteFunc(g.protected, func(path string, _ mark) bool { return g.demanded[path] == "" })
	g.earlier, g.sighted = nil, nil
}

// demand protects where unsafePath leads from dir, and each link on the way.
// What is there when a demand is first made is not the workload's doing.
func (g *Guard) demand(dir, unsafePath, rule string) {
	for _, path := range route(dir, unsafePath) {
		// A link to one of its own parents would freeze everything.
		if spec.Within(dir, path) || g.writable(path) && !g.protect(path, rule, g.earlier[path] == "") {
			return
		}
	}
}

// protect reports whether path is now as the host's programs may trust it.
func (g *Guard) protect(path, rule string, vouched bool) bool {
	f, err := g.stat(path)
	if g.rules.Unprotected(g.ruleName(path), f.isDir() || err != nil) != "" {
		return false
	}
	if _, reviewed := g.demanded[path]; reviewed {
		return g.suspects[path] == ""
	}
	g.demanded[path] = rule
	if watch.Gone(err) {
		delete(g.protected, path)
		delete(g.suspects, path)
	}
	if g.failed(path, err) {
		return false
	}
	if f.isDir() && g.hasException(path) {
		g.protectEach(path, rule, vouched)
		return true
	}
	known, wasProtected := g.protected[path]
	switch {
	case wasProtected && known.id == f.id && !g.sighted[path]:
	case wasProtected || vouched || g.starting || g.pardoned[path]:
		// Only the host can replace what has a mask, as its `git config` does.
		g.cover(path, f, rule)
	case g.calls > 0:
		g.suspects[path] = rule
		return false
	case g.suspects[path] != "" && len(g.uncommitted(path)) == 0:
		return false
	default:
		g.cover(path, f, rule)
		g.notify(KindProtected, "check that it is yours; "+whyHint,
			"%q appeared outside any foreground call, and is protected from now on (rule: %s)", g.shown(path), rule)
	}
	g.followLinks(path, f, rule)
	return true
}

func (g *Guard) cover(path string, f file, rule string) {
	g.protected[path] = mark{rule, f.id}
	delete(g.suspects, path)
	g.pinParents(path)
	g.mask(spec.MaskReadOnly, path)
}

// followLinks protects what path leads to if it is a link, and the same for
// the links directly in it, such as a hook that is kept among the sources.
func (g *Guard) followLinks(path string, f file, rule string) {
	const prefix = "the target of a link that is protected by "
	if !strings.HasPrefix(rule, prefix) {
		rule = prefix + rule
	}
	if f.isLink() {
		g.demand(filepath.Dir(path), filepath.Base(path), rule)
	} else if f.isDir() {
		entries, _ := g.list(path)
		for _, e := range entries {
			if e.Type() == fs.ModeSymlink {
				g.demand(path, e.Name(), rule)
			}
		}
	}
}

// hasException reports whether protectAllow lifts the rule for something in a folder.
func (g *Guard) hasException(dir string) bool {
	if !g.rules.HasProtectAllow() {
		return false
	}
	entries, _ := g.list(dir)
	return g.rules.UnprotectsWithin(g.ruleName(dir)) || slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		child := dir + "/" + e.Name()
		return g.rules.Unprotected(g.ruleName(child), e.IsDir()) != "" || e.IsDir() && g.hasException(child)
	})
}

// protectEach leaves a folder writable, and protects what it holds one by one.
func (g *Guard) protectEach(dir, rule string, vouched bool) {
	entries, err := g.list(dir)
	g.failed(dir, err)
	for _, e := range entries {
		g.protect(dir+"/"+e.Name(), rule, vouched)
	}
}

// maxCommittedBytes bounds a file that is compared with git's.
const maxCommittedBytes = 16 << 20

// uncommitted returns the outermost paths at or below path that hold nothing
// that was committed before the session. A link never counts as committed:
// what it leads to may be new.
func (g *Guard) uncommitted(path string) []string {
	f, err := g.stat(path)
	switch {
	case watch.Gone(err):
		return nil
	case err != nil || g.history == nil || !spec.Within(path, g.options.Root):
	case f.isRegular():
		if content, err := g.read(path, maxCommittedBytes); err == nil && g.history.Holds(relative(g.options.Root, path), content) {
			return nil
		}
	case f.isDir():
		var found []string
		entries, _ := g.list(path)
		mixed := false
		for _, e := range entries {
			child := path + "/" + e.Name()
			below := g.uncommitted(child)
			found, mixed = append(found, below...), mixed || !slices.Equal(below, []string{child})
		}
		if mixed {
			return found
		}
	}
	return []string{path}
}
