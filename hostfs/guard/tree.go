package guard

import (
	"cmp"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/watch"
	"realm/spec"
)

// view is what a policy fixes. It is never changed.
type view struct {
	policy *spec.Policy
	gated  bool
	// trees starts with the workspace.
	trees []*tree
}

// tree is the workspace or a mount. Its Base is the folder that fd holds:
// source, or its parent if that is a file.
type tree struct {
	rule.Tree
	source, target string
	fd             int
	watched        *watch.Tree
	cursor         *watch.Cursor
	skip           func(rel string) bool
}

// AddMount guards one more mount, and applies all its masks. What it holds is
// the user's, as at the start, whichever calls are running.
func (g *Guard) AddMount(m spec.Mount) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.addMount(m); err != nil {
		return err
	}
	// If this folder was mounted earlier in the session, its masks went with that mount.
	// Judge its known credentials again, so that they get new ones.
	for _, path := range g.credentials.oddPaths() {
		if rule.Within(path, m.Source) {
			g.postponed[path] = true
		}
	}
	g.adding = m.Source
	defer func() { g.adding = "" }()
	return g.refresh(now)
}

// firstSight reports whether path's tree is being judged for the first time. The caller holds mu.
func (g *Guard) firstSight(path string) bool {
	return g.starting || g.adding != "" && rule.Within(path, g.adding)
}

// RemoveMount is for one that commands can no longer reach.
func (g *Guard) RemoveMount(m spec.Mount) {
	g.mu.Lock()
	defer g.mu.Unlock()
	v := *g.view.Load()
	i := slices.IndexFunc(v.trees, func(t *tree) bool {
		return !t.Workspace && t.source == m.Source && t.target == cmp.Or(m.Target, m.Source)
	})
	if i >= 0 {
		gone := v.trees[i]
		v.trees = slices.Delete(slices.Clone(v.trees), i, i+1)
		g.view.Store(&v)
		gone.close()
		maps.DeleteFunc(g.ungated.masked, func(path string, _ mark) bool { return rule.Within(path, m.Source) && !g.writable(path) })
		g.derive(slices.DeleteFunc(g.claims.sources(), func(source string) bool { return !rule.Within(source, m.Source) }))
	}
}

func (g *Guard) addMount(m spec.Mount) (err error) {
	t := &tree{Tree: rule.Tree{Base: m.Source, Writable: m.Writable}, source: m.Source, target: cmp.Or(m.Target, m.Source)}
	t.skip = func(rel string) bool {
		// Skip the neighbours of a mounted file, the workspace where a mount holds it, and the
		// dependencies in a read-only mount: no credential is masked among those, and no command
		// can plant a repository there.
		return t.Base != m.Source || t.path(rel) == g.origin() || !m.Writable && spec.Dependency(rel) != ""
	}
	var st unix.Stat_t
	if err = unix.Stat(m.Source, &st); err == nil {
		if st.Mode&unix.S_IFMT != unix.S_IFDIR {
			t.Base = filepath.Dir(m.Source)
		}
		t.fd, err = unix.Open(t.Base, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return spec.Errorf(spec.SandboxStartFailed, "cannot open the mount %s: %w", m.Source, err).
			WithHint("correct the policy's mounts; `realmctl init --toolchains` does so for a toolchain that has moved")
	}
	t.watched = g.watcher.Add(t.fd, t.skip)
	g.addTree(t)
	g.postponed[t.source] = true
	return nil
}

func (g *Guard) addTree(t *tree) {
	v := *g.view.Load()
	named := t.Base
	if t.Workspace {
		named = g.origin()
	}
	t.Rules = spec.NewRulesAt(v.policy, named, g.world.host.Home)
	// A rule such as .aws/ may match only with part of the mount's own path in front. Trying
	// that for every file of a toolchain would be slow, so it is tried at the mount's top,
	// and throughout a mount that is itself such a folder.
	outer := "." + t.Base
	deep := !t.Workspace && (filepath.Base(outer) == ".config" || t.Rules.Credential(filepath.Clean(outer), true, nil).Denied)
	notable := func(dir, name string, isDir bool) bool {
		return t.Rules.Notable(dir, name, isDir) || t.Writable && rule.MayClaim(name) ||
			(deep || !t.Workspace && dir == ".") && t.Rules.Notable(filepath.Join(outer, dir), name, isDir)
	}
	t.cursor = t.watched.Cursor(func(dir string, e watch.Entry) bool {
		return e.Type == fs.ModeSocket || g.credentials.mayBeSecret(e.Ino) || notable(dir, e.Name, e.Type.IsDir())
	}, g.wake)
	if t.watched.Unwatched(nil); v.gated {
		g.watchLess(t, v.policy, notable)
	}
	v.trees = append(slices.Clip(v.trees), t)
	g.view.Store(&v)
}

// watchLess is for a tree that commands change only through the gate, so that
// the watcher has only the host's credentials and git settings to look for.
func (g *Guard) watchLess(t *tree, policy *spec.Policy, notable func(dir, name string, isDir bool) bool) {
	t.cursor.Only(func(dir, name string, isDir bool) bool {
		path := t.path(watch.Join(dir, name))
		return isDir || notable(dir, name, false) || g.claims.concern(path) || g.credentials.isOdd(path)
	})
	// Only a pattern that names their folder hides anything among dependencies.
	t.watched.Unwatched(func(rel string) bool {
		folder := spec.Dependency(rel)
		return folder != "" && !slices.ContainsFunc(policy.CredentialDeny, func(glob string) bool { return strings.Contains(glob, folder) })
	})
}

func (g *Guard) dropTrees() {
	for _, t := range g.view.Swap(&view{}).trees {
		t.close()
	}
}

func (t *tree) close() {
	if t.cursor.Close(); !t.Workspace {
		t.watched.Remove()
		unix.Close(t.fd)
	}
}

// path makes a path that is relative to Base absolute.
func (t *tree) path(rel string) string {
	if rel == "." {
		return t.Base
	}
	return strings.TrimSuffix(t.Base, "/") + "/" + rel
}

func (g *Guard) trees() []*tree { return g.view.Load().trees }

// treeOf returns the innermost tree that holds path, or nil.
func (g *Guard) treeOf(path string) (found *tree) {
	for _, t := range g.trees() {
		if rule.Within(path, t.source) && (found == nil || len(t.source) > len(found.source) || t.source == found.source && t.Writable && !found.Writable) {
			found = t
		}
	}
	return found
}

// Locate returns the host's path for one inside, or "" if no tree is there.
func (g *Guard) Locate(inside string) string {
	var source, target string
	for _, t := range g.trees() {
		if at := g.targetOf(t); rule.Within(inside, at) && len(at) >= len(target) {
			source, target = t.source, at
		}
	}
	if source == target && source != "" {
		return inside
	} else if source == "" {
		return ""
	}
	return source + inside[len(target):]
}

// Holds reports whether a tree lies below a path inside.
func (g *Guard) Holds(inside string) bool {
	return slices.ContainsFunc(g.trees(), func(t *tree) bool {
		at := g.targetOf(t)
		return at != inside && rule.Within(at, inside)
	})
}

// targetOf returns where commands see a tree.
func (g *Guard) targetOf(t *tree) string {
	if t.Workspace {
		return cmp.Or(g.options.Inside, t.target)
	}
	return t.target
}

// writable reports whether commands can change path.
func (g *Guard) writable(path string) bool {
	t := g.treeOf(path)
	return t != nil && t.Writable
}

// ancestors yields path and the folders that lead to it, up to its tree's top.
func (g *Guard) ancestors(path string) func(func(string) bool) {
	return func(yield func(string) bool) {
		for ; g.treeOf(path) != nil && yield(path); path, _ = rule.Split(path) {
		}
	}
}

// find scans every tree.
func (g *Guard) find(skip func(rel string) bool, want func(watch.Entry) bool) (paths []string) {
	found := make(chan string)
	go func() {
		defer close(found)
		for _, t := range g.trees() {
			watch.Walker{Skip: func(rel string) bool { return t.skip != nil && t.skip(rel) || skip(rel) }, Visit: func(f *watch.Folder) {
				for _, e := range f.Entries {
					if want(e) {
						found <- t.path(watch.Join(f.Path, e.Name))
					}
				}
			}}.Walk(t.fd, ".")
		}
	}()
	for path := range found {
		paths = append(paths, path)
	}
	return paths
}
