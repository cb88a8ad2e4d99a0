package guard

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"realm/hostfs/gitdir"
	"realm/spec"
)

// index is the part of a checkout's index that rules apply to.
type index struct {
	of    file
	blobs map[string]gitdir.ID
}

// gitWatch is what is known of git's view of the guarded files.
type gitWatch struct {
	// indexes is by the top of the checkout; indexChecked holds those that are
	// known to be current during this settling.
	indexes      map[string]*index
	indexChecked map[string]bool
	// locks are the lock files that git has taken since the last sweep, each
	// with the protected file that it stood for then.
	locks map[string]identity
	// tracked is the workspace's index as of the last sweep.
	tracked map[string]gitdir.ID
	// told keeps a notice from being repeated while nothing has changed.
	told map[string]obstacle
}

type obstacle struct {
	blob  gitdir.ID
	stamp stamp
}

func newGitWatch() gitWatch {
	return gitWatch{indexes: map[string]*index{}, indexChecked: map[string]bool{}, locks: map[string]identity{}, told: map[string]obstacle{}}
}

// checkoutOf returns the top of the innermost checkout that holds path, if any does.
func (g *Guard) checkoutOf(path string) string {
	for dir := range g.ancestors(filepath.Dir(path)) {
		_, isDir := g.gitDirs[dir+"/.git"]
		if _, isPointer := g.pointers[dir+"/.git"]; isDir || isPointer {
			return dir
		}
	}
	return ""
}

// staged returns the blobs of a checkout's guarded files, by their name in it.
func (g *Guard) staged(top string) map[string]gitdir.ID {
	known := g.indexes[top]
	if known != nil && g.indexChecked[top] {
		return known.blobs
	}
	dir := g.gitDirOf(top)
	f, _ := g.stat(dir + "/index")
	if known == nil || known.of != f {
		known = &index{of: f, blobs: g.readIndex(top, dir)}
	}
	g.indexes[top], g.indexChecked[top] = known, true
	return known.blobs
}

func (g *Guard) readIndex(top, dir string) map[string]gitdir.ID {
	text, _ := g.read(g.commonDir(dir)+"/config", gitdir.MaxConfigBytes)
	hashSize := sha1.Size
	if config, _ := gitdir.ParseConfig(text); config.Get("extensions", "objectformat") == "sha256" {
		hashSize = sha256.Size
	}
	// Few of these lie in a checkout, and fewer still are tracked.
	others := map[string]bool{}
	for path := range g.aliases {
		others[path] = true
	}
	for path := range g.demanded {
		others[path] = !strings.Contains(path, "/.git/")
	}
	var prefixes [][]byte
	for path, wanted := range others {
		if wanted && path != top && spec.Within(path, top) {
			prefixes = append(prefixes, []byte(relative(top, path)))
		}
	}
	prefix := g.ruleName(top)
	blobs, _ := gitdir.Index(folder{g, dir}, hashSize, func(entry []byte) bool {
		parent, name := filepath.Split(string(entry))
		if parent = strings.TrimSuffix(parent, "/"); prefix != "." || parent == "" {
			parent = filepath.Join(prefix, parent)
		}
		return name != "" && parent != "" && g.rules.Notable(parent, name, false) ||
			slices.ContainsFunc(prefixes, func(p []byte) bool { return bytes.HasPrefix(entry, p) })
	})
	return blobs
}

// isStaged reports whether a file is exactly its blob in git's index. The
// workload writes the index, but cannot put there the hash of what it has not read.
func (g *Guard) isStaged(path string) bool {
	top := g.checkoutOf(path)
	if top == "" {
		return false
	}
	id := g.staged(top)[relative(top, path)]
	if id == "" {
		return false
	}
	content, err := g.read(path, maxCommittedBytes)
	return err == nil && id.IsBlob(content)
}

// gitIsBusy reports whether git may have written path, and not yet the index.
func (g *Guard) gitIsBusy(path string) bool {
	top := g.checkoutOf(path)
	if top == "" {
		for dir := range g.ancestors(filepath.Dir(path)) {
			if g.postponed[dir+"/.git"] {
				return g.isFresh(dir + "/.git")
			}
		}
		return false
	}
	return g.isFresh(g.gitDirOf(top) + "/index.lock")
}

// isFresh reports whether path has only just changed. A lock that git left
// behind must not hold a mask back for good.
func (g *Guard) isFresh(path string) bool {
	f, err := g.stat(path)
	return err == nil && time.Since(time.Unix(0, f.stamp.changed)) < afterCheckout
}

// rememberGit notes what had been committed before the session's first command.
func (g *Guard) rememberGit() {
	dir := g.gitDirOf(g.options.Root)
	if dir == "" {
		return
	}
	if g.history == nil {
		g.history = gitdir.Snapshot(folder{g, dir}, folder{g, g.commonDir(dir)})
	}
	if len(g.ruled) > 0 {
		g.tracked = g.staged(g.options.Root)
	}
}

// excludes returns the patterns that keep git inside from adding hidden files,
// which it could not read. Git has one such file for all checkouts.
func (g *Guard) excludes() string {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?").Replace
	patterns := map[string]bool{}
	for path := range g.hidden {
		top := g.checkoutOf(path)
		if top == "" && spec.Within(path, g.options.Root) {
			// One command may run both `git init` and `git add`, at the top or beside the file.
			if top = g.options.Root; !g.oddNames[path] {
				patterns["/"+escape(filepath.Base(path))+"\n"] = true
			}
		}
		if top != "" {
			patterns["/"+escape(relative(top, path))+"\n"] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(patterns)), "")
}

func (g *Guard) noteLock(path string) {
	if _, known := g.locks[path]; !known && g.calls > 0 {
		g.locks[path] = g.protected[strings.TrimSuffix(path, ".lock")].id
	}
}

// explainGit names the rule behind git's own message, which can only say that
// a file is busy or read-only. A command's errors cannot be seen from here, so
// it goes by the locks that git took.
func (g *Guard) explainGit() {
	defer clear(g.locks)
	for lock := range g.locks {
		config := strings.TrimSuffix(lock, ".lock")
		// The host's git would have replaced the file.
		if f, err := g.stat(config); err == nil && g.protected[config].id == f.id && g.locks[lock] == f.id {
			g.notify(KindProtected, "have the user run that git command on the host; "+whyHint,
				"git cannot change %q, which is protected (rule: %s)", g.shown(config), g.protected[config].rule)
		}
	}
	top := g.options.Root
	if _, locked := g.locks[g.gitDirOf(top)+"/index.lock"]; !locked || len(g.hidden)+len(g.ruled) == 0 {
		return
	}
	now := g.staged(top)
	names := slices.Concat(slices.Collect(maps.Keys(now)), slices.Collect(maps.Keys(g.tracked)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		g.explainObstacle(filepath.Join(top, name), now[name])
	}
	g.tracked = now
}

// explainObstacle tells of a guarded file that is not as git's index has it.
func (g *Guard) explainObstacle(path string, blob gitdir.ID) {
	kind, state, rule := KindCredential, "hidden", g.markOf(g.hidden, path)
	if rule == "" {
		kind, state, rule = KindProtected, "protected", g.markOf(g.protected, path)
	}
	if rule == "" {
		return
	}
	f, err := g.stat(path)
	if now := (obstacle{blob, f.stamp}); g.told[path] == now || err != nil && blob == "" || kind == KindProtected && g.isStaged(path) {
		return
	}
	g.told[path] = obstacle{blob, f.stamp}
	g.notify(kind, "have the user settle it on the host; "+whyHint,
		"git inside cannot bring %q and its index into line, because the file is %s (rule: %s)", g.shown(path), state, rule)
}

// markOf returns the rule of the mask in marks that covers path.
func (g *Guard) markOf(marks map[string]mark, path string) string {
	for p := range g.ancestors(path) {
		if m, ok := marks[p]; ok {
			return m.rule
		}
	}
	return ""
}
