package guard

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs/watch"
	"realm/spec"
)

// tree is the workspace or a mount.
type tree struct {
	spec.Mount
	// base is the folder that fd holds: Source, or its parent if that is a file.
	base    string
	fd      int
	watched *watch.Tree
	cursor  *watch.Cursor
	skip    func(rel string) bool
}

func (g *Guard) addMount(m spec.Mount) (err error) {
	m.Target = cmp.Or(m.Target, m.Source)
	t := &tree{Mount: m, base: m.Source}
	t.skip = func(rel string) bool {
		// Nothing is masked among dependencies, and only a command could plant a repository there.
		return t.base != m.Source || t.path(rel) == g.options.Root || !m.Writable && spec.Dependency(rel) != ""
	}
	if t.fd, err = unix.Open(t.base, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		var st unix.Stat_t
		if err = unix.Stat(m.Source, &st); err != nil {
			return err
		}
		t.base = filepath.Dir(m.Source)
		if t.fd, err = unix.Open(t.base, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
			return err
		}
	}
	t.watched = g.watcher.Add(t.fd, t.skip)
	g.addTree(t)
	return nil
}

func (g *Guard) addTree(t *tree) {
	rules, isMount := g.rules, len(g.trees) > 0
	// A rule may need part of a mount's own path, as for ~/.aws or ~/.config.
	// Asking that of every file in a toolchain would be slow.
	outer := "." + t.base
	deep := isMount && (filepath.Base(outer) == ".config" || rules.Credential(filepath.Clean(outer), true, nil).Denied)
	t.cursor = t.watched.Cursor(func(dir string, e watch.Entry) bool {
		switch {
		case e.Type == fs.ModeSocket, e.Name == "HEAD", e.Name == ".git", (*g.wanted.Load())[e.Ino]:
			return true
		case (deep || isMount && dir == ".") && rules.Notable(filepath.Join(outer, dir), e.Name, e.Type.IsDir()):
			return true
		}
		return rules.Notable(dir, e.Name, e.Type.IsDir())
	}, g.wake)
	g.trees = append(g.trees, t)
}

func (g *Guard) dropTrees() {
	for i, t := range g.trees {
		if t.cursor.Close(); i > 0 {
			t.watched.Remove()
			unix.Close(t.fd)
		}
	}
	g.trees = nil
}

// path makes a path that is relative to base absolute.
func (t *tree) path(rel string) string {
	if rel == "." {
		return t.base
	}
	return strings.TrimSuffix(t.base, "/") + "/" + rel
}

func relative(dir, path string) string {
	if path == dir {
		return "."
	}
	return strings.TrimPrefix(path[len(dir):], "/")
}

// treeOf returns the innermost tree that holds path, or nil.
func (g *Guard) treeOf(path string) (found *tree) {
	for _, t := range g.trees {
		if spec.Within(path, t.Source) && (found == nil || len(t.Source) > len(found.Source) || t.Source == found.Source && t.Writable && !found.Writable) {
			found = t
		}
	}
	return found
}

// writable reports whether commands can change path.
func (g *Guard) writable(path string) bool {
	t := g.treeOf(path)
	return t != nil && t.Writable
}

// ruleName returns the name that the policy's patterns are matched against.
func (g *Guard) ruleName(path string) string {
	if t := g.treeOf(path); t != nil {
		return relative(t.base, path)
	}
	return path[1:]
}

// batch holds the masks not yet applied, in order and each once.
type batch struct {
	masks []spec.Mask
	has   map[spec.Mask]bool
}

// mask covers path wherever it shows inside.
func (g *Guard) mask(kind spec.MaskKind, path string) {
	if g.queue.has == nil {
		g.queue.has = map[spec.Mask]bool{}
	}
	for _, t := range g.trees {
		// A mount's own top cannot be renamed anyway.
		if !spec.Within(path, t.Source) || kind != spec.MaskHide && !t.Writable || kind == spec.MaskPin && path == t.Source {
			continue
		}
		if m := (spec.Mask{Path: t.Target + path[len(t.Source):], Kind: kind}); !g.queue.has[m] {
			g.queue.has[m], g.queue.masks = true, append(g.queue.masks, m)
		}
	}
}

// pinParents keeps the folders that lead to path from being renamed, outermost first.
func (g *Guard) pinParents(path string) {
	if dir := filepath.Dir(path); g.treeOf(dir) != nil {
		g.pinParents(dir)
		g.mask(spec.MaskPin, dir)
	}
}
