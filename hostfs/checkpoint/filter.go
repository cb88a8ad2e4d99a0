package checkpoint

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/git-pkgs/gitignore"

	"realm/hostfs/gitdir"
	"realm/spec"
)

// filter decides by name what checkpoints leave out. It reads git's ignore
// rules during one walk, and then keeps to them whatever happens to their
// files. It is safe for concurrent use.
type filter struct {
	include, exclude *gitignore.Matcher
	// leadsIn has the folders on the way to an included path.
	leadsIn map[string]bool

	mu sync.Mutex
	// read is nil once the rules are fixed. It returns nil for what it cannot read.
	read func(path string) []byte
	// ignores has the text of each folder's .gitignore. repos has the top of
	// each repository, with the text of its info/exclude.
	ignores, repos map[string]string
	// kept paths are let in although a rule matches them, since git tracks them.
	kept    map[string]bool
	folders map[string]*folder
}

// folder is how the rules stand in one folder.
type folder struct {
	scope *scope
	// ignored is for a folder that is let in only for something in it.
	ignored, inGit bool
}

// scope is one folder's ignore rules, which come before those of outer.
type scope struct {
	outer   *scope
	matcher *gitignore.Matcher
	// tracked lists the repository's files with their folders.
	tracked func() map[string]bool
}

func newFilter(policy spec.Checkpoints, read func(string) []byte) *filter {
	c := &filter{
		include: matcher("", policy.Include...), exclude: matcher("", policy.Exclude...), read: read,
		leadsIn: map[string]bool{}, ignores: map[string]string{}, repos: map[string]string{},
		kept: map[string]bool{}, folders: map[string]*folder{},
	}
	for _, pattern := range policy.Include {
		if base, _ := doublestar.SplitPattern(strings.Trim(pattern, "/")); base != "." {
			addWithFolders(c.leadsIn, base)
		}
	}
	return c
}

func matcher(dir string, texts ...string) *gitignore.Matcher {
	m := gitignore.New("")
	for _, text := range texts {
		m.AddPatterns([]byte(text), dir)
	}
	return m
}

func addWithFolders(set map[string]bool, path string) {
	for ; path != "" && !set[path]; path, _ = split(path) {
		set[path] = true
	}
}

func (c *filter) folder(dir string) *folder {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.enter(dir)
}

func (c *filter) enter(dir string) *folder {
	f := c.folders[dir]
	if f != nil {
		return f
	}
	f = &folder{}
	if dir != "" {
		above, name := split(dir)
		*f = *c.enter(above)
		f.inGit = f.inGit || name == ".git"
		f.ignored = f.ignores(dir, true)
	}
	c.folders[dir] = f
	if f.inGit || f.ignored {
		return f
	}
	read := c.read
	if read != nil {
		c.learn(dir)
	}
	switch exclude, isRepo := c.repos[dir]; {
	case isRepo:
		f.scope = &scope{matcher: matcher(dir, exclude, c.ignores[dir]), tracked: sync.OnceValue(func() map[string]bool {
			paths := map[string]bool{}
			own := readFolder{read, gitDirOf(dir, read)}
			// What a damaged index names before the damage still counts.
			_ = gitdir.Entries(read(join(own.dir, "index")), own, func(e gitdir.Entry) {
				addWithFolders(paths, join(dir, strings.TrimSuffix(string(e.Name), "/")))
			})
			return paths
		})}
	case c.ignores[dir] != "":
		f.scope = &scope{outer: f.scope, matcher: matcher(dir, c.ignores[dir])}
	}
	return f
}

func (c *filter) learn(dir string) {
	text := func(path string) string { return strings.ReplaceAll(string(c.read(path)), "\x00", "?") }
	if ignore := text(join(dir, ".gitignore")); ignore != "" {
		c.ignores[dir] = ignore
	}
	if own := gitDirOf(dir, c.read); text(join(own, "HEAD")) != "" {
		if common := strings.TrimSpace(text(join(own, "commondir"))); common != "" {
			own = follow(own, common)
		}
		c.repos[dir] = text(join(own, "info/exclude"))
	}
}

// gitDirOf follows the .git file of a submodule or a linked worktree.
func gitDirOf(dir string, read func(string) []byte) string {
	if to, ok := strings.CutPrefix(string(read(join(dir, ".git"))), "gitdir: "); ok {
		return follow(dir, strings.TrimSpace(to))
	}
	return join(dir, ".git")
}

func follow(dir, to string) string {
	if path.IsAbs(to) {
		return path.Clean(to)
	}
	return path.Join(dir, to)
}

func (f *folder) ignores(path string, isDir bool) bool {
	if f.inGit || f.ignored {
		return !f.inGit
	}
	if isDir {
		path += "/"
	}
	for s := f.scope; s != nil; s = s.outer {
		if m := s.matcher.MatchDetail(path); m.Matched {
			return m.Ignored
		}
	}
	return false
}

// leavesOut returns why path, which lies in f, is left out, or Absent.
func (c *filter) leavesOut(f *folder, path string, isDir bool) Kind {
	if c.exclude.MatchPath(path, isDir) {
		return Excluded
	}
	if _, name := split(path); name == ".git" && !f.ignored || !f.ignores(path, isDir) || c.leadsIn[path] || c.include.MatchPath(path, isDir) {
		return Absent
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Git does not ignore what it tracks.
	for s := f.scope; s != nil && c.read != nil; s = s.outer {
		if s.tracked != nil && s.tracked()[path] {
			c.kept[path] = true
		}
	}
	if c.kept[path] {
		return Absent
	}
	return Ignored
}

func (c *filter) skips(dir string) bool {
	above, _ := split(dir)
	return c.leavesOut(c.folder(above), dir, true) != Absent
}

// topLeftOut returns the outermost path at or above name that is left out, and why.
func (c *filter) topLeftOut(name string, isDir bool) (string, Kind) {
	for end := 0; end < len(name); {
		dir := name[:max(0, end-1)]
		segment, _, more := strings.Cut(name[end:], "/")
		end += len(segment) + 1
		if why := c.leavesOut(c.folder(dir), name[:end-1], more || isDir); why != Absent {
			return name[:end-1], why
		}
	}
	return "", Absent
}

// tracks reports whether git's index has path. It needs rules that are not fixed.
func (c *filter) tracks(path string) bool {
	for s := c.folder(parent(path)).scope; s != nil; s = s.outer {
		if s.tracked != nil && s.tracked()[path] {
			return true
		}
	}
	return false
}

// fix ends the reading of rules, and lets go of the indexes.
func (c *filter) fix() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.read != nil {
		c.read = nil
		clear(c.folders)
	}
}

func (c *filter) encode() (b []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	add := func(tag, path, text string) { b = append(b, tag+path+"\x00"+text+"\x00"...) }
	for _, dir := range slices.Sorted(maps.Keys(c.ignores)) {
		add("i", dir, c.ignores[dir])
	}
	for _, dir := range slices.Sorted(maps.Keys(c.repos)) {
		add("r", dir, c.repos[dir])
	}
	for _, path := range slices.Sorted(maps.Keys(c.kept)) {
		add("k", path, "")
	}
	return b
}

func decodeFilter(policy spec.Checkpoints, data []byte) *filter {
	c := newFilter(policy, nil)
	for d := (decoder{rest: data}); len(d.rest) > 0; {
		switch tag, path, text := d.take(1)[0], d.text(), d.text(); tag {
		case 'i':
			c.ignores[path] = text
		case 'r':
			c.repos[path] = text
		case 'k':
			c.kept[path] = true
		}
	}
	return c
}
