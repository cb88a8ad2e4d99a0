package guard

import (
	"maps"
	"slices"
	"sync"
	"time"

	"realm/hostfs/gitdir"
	"realm/hostfs/guard/internal/rule"
)

// maxCommittedBytes bounds a file that is compared with git's index.
const maxCommittedBytes = 16 << 20

// indexes holds the part of each checkout's index that rules apply to.
type indexes struct {
	mu    sync.Mutex
	byTop map[string]index
	// told keeps a notice from being repeated while nothing has changed.
	told map[string]obstacle
}

type index struct {
	of file
	// aliases is how many there were when it was read.
	aliases int
	blobs   map[string]gitdir.ID
}

type obstacle struct {
	blob  gitdir.ID
	stamp stamp
}

// maxIndexes bounds the checkouts whose indexes are kept.
const maxIndexes = 64

// staged returns the blob that git's index has for path, if any.
func (g *Guard) staged(path string) gitdir.ID {
	top, r := rule.Checkout(g.world, path)
	if top == "" {
		return ""
	}
	g.credentials.mu.RLock()
	aliases := maps.Clone(g.credentials.aliases)
	g.credentials.mu.RUnlock()
	f, _ := g.stat(r.Own + "/index")
	t := g.treeOf(top)
	g.indexes.mu.Lock()
	defer g.indexes.mu.Unlock()
	known, ok := g.indexes.byTop[top]
	if t != nil && (!ok || known.of != f || known.aliases != len(aliases)) {
		known = index{of: f, aliases: len(aliases)}
		known.blobs, _ = gitdir.Staged(folder{g, r.Own}, folder{g, r.Common}, func(name []byte) bool {
			path := top + "/" + string(name)
			return len(name) > 0 && name[len(name)-1] != '/' && t.Notable(path, rule.Regular) || aliases[path] != ""
		})
		if g.indexes.byTop == nil || len(g.indexes.byTop) >= maxIndexes {
			g.indexes.byTop = map[string]index{}
		}
		g.indexes.byTop[top] = known
	}
	return known.blobs[rule.Relative(top, path)]
}

// isStaged reports whether a file is exactly its blob in git's index. A command can
// write the index, but cannot expose a credential that way: it would need the hash of
// content that it has not read.
func (g *Guard) isStaged(path string) bool {
	id := g.staged(path)
	if id == "" {
		return false
	}
	content, err := g.world.Read(path, maxCommittedBytes)
	return err == nil && id.IsBlob(content)
}

// isCommitted reports whether git would print a file anyway. A folder counts if
// it holds such a file, or one that the policy allows; the rest of what it
// holds is then hidden file by file.
func (g *Guard) isCommitted(path string, f file) bool {
	if !f.isDir() {
		return f.isRegular() && g.isStaged(path)
	}
	entries, _ := g.world.List(path)
	return slices.ContainsFunc(entries, func(e rule.Entry) bool {
		child := path + "/" + e.Name
		f, err := g.stat(child)
		return err == nil && (!g.byRule(child, f).Denied || g.isCommitted(child, f))
	})
}

// lockPatience is how long a lock of git's may hold a mask back.
const lockPatience = 2 * time.Second

// gitIsBusy reports whether git may have written path, and not yet the index.
// With the gate, a lock that a command took does not count: it would let the
// command put off the mask of each new credential.
func (g *Guard) gitIsBusy(path string) bool {
	top, r := rule.Checkout(g.world, path)
	f, err := g.stat(r.Own + "/index.lock")
	return top != "" && err == nil && time.Since(time.Unix(0, f.changed)) < lockPatience && !g.calls.lockedIndex(r.Own+"/index.lock", lockPatience)
}

// explainIndex adds a notice for each hidden file that git tracks, after a command that
// used git has failed. Git says only that permission was denied, and the guard does not
// see the read that failed, so it names every such file once.
func (g *Guard) explainIndex(call uint64) {
	if g.gated() && !g.calls.usedIndex(call) {
		return
	}
	masked := g.credentials.masked()
	for _, path := range slices.Sorted(maps.Keys(masked)) {
		f, _ := g.stat(path)
		now := obstacle{g.staged(path), f.stamp}
		g.indexes.mu.Lock()
		news := now.blob != "" && g.indexes.told[path] != now
		if news {
			if g.indexes.told == nil {
				g.indexes.told = map[string]obstacle{}
			}
			g.indexes.told[path] = now
		}
		g.indexes.mu.Unlock()
		if news {
			g.notify(Event{Call: call}, KindCredential, "have the user put it right on the host; "+whyHint,
				"git inside cannot bring %q and its index into line, because the file is hidden (rule: %s)", g.shown(path), masked[path].rule)
		}
	}
}
