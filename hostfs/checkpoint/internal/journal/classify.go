package journal

import (
	"path"
	"strings"

	"realm/hostfs"
	"realm/hostfs/gitdir"
)

// GitPart is the role of a path in a git folder.
type GitPart int

// The roles.
const (
	NotGit GitPart = iota
	// GitSetup is the folder itself, its config, hooks and the like.
	GitSetup
	GitObject
	// GitRef is a file or folder that holds refs.
	GitRef
	GitIndex
	// GitState goes with the refs: reflogs, a merge or rebase under way.
	GitState
)

// Classifier tells what paths are for. It remembers what it has learnt of each
// folder, so it serves one step or one plan, and one goroutine at a time.
type Classifier struct {
	// Has reports whether something is at a path.
	Has func(path string) bool

	gitDirs, caches map[string]bool
}

// Classifier returns one that goes by what is on the disk.
func (r Roots) Classifier() *Classifier {
	return &Classifier{Has: func(path string) bool { return r.Stat(path) != nil }}
}

func remember(known *map[string]bool, dir string, find func() bool) bool {
	answer, ok := (*known)[dir]
	if !ok {
		if answer = find(); *known == nil {
			*known = map[string]bool{}
		}
		(*known)[dir] = answer
	}
	return answer
}

func (c *Classifier) isGitDir(dir string) bool {
	return remember(&c.gitDirs, dir, func() bool {
		return gitdir.IsGitDir(path.Base(dir), func(entry string) bool { return c.Has(path.Join(dir, entry)) })
	})
}

// partOf goes by the first name within a git folder.
func partOf(name string) GitPart {
	switch name {
	case "objects", "lfs":
		return GitObject
	case "refs", "HEAD", "packed-refs", "reftable":
		return GitRef
	case "index":
		return GitIndex
	case "hooks", "config", "config.worktree", "info", "description", "branches", "commondir", "gitdir", "shallow", "modules", "worktrees":
		return GitSetup
	case "logs", "HEAD.lock", "index.lock", "packed-refs.lock", "packed-refs.new", "ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG":
		return GitState
	}
	return NotGit
}

// Git returns the innermost git folder that name lies in, and its role there.
// It looks at the disk only where a segment is one that git folders have.
func (c *Classifier) Git(name string) (dir string, part GitPart) {
	for at := 0; at < len(name); {
		segment, rest, _ := strings.Cut(name[at:], "/")
		above, role := strings.TrimSuffix(name[:at], "/"), partOf(segment)
		switch {
		case segment == ".git":
			dir, part = name[:at+len(segment)], GitSetup
		case dir != "" && above == dir, at > 1 && (role != NotGit || dir != "" && part == GitSetup || path.IsAbs(name)) && c.isGitDir(above):
			if dir, part = above, role; role == NotGit {
				part = GitState
			}
			// A list of alternates is no object. git gc derives the other two from the refs.
			if role == GitObject && strings.HasPrefix(rest, "info/") || segment == "info" && rest == "refs" {
				if part = GitState; rest == "info/alternates" {
					part = GitSetup
				}
			}
			if segment != "modules" && segment != "worktrees" {
				return dir, part
			}
		}
		at += len(segment) + 1
	}
	return dir, part
}

// Transient reports whether a file belongs to a write under way, given its
// role. A restored index.lock would stop git.
func Transient(name string, part GitPart) bool {
	base := path.Base(name)
	return hostfs.IsTemp(base) || part != NotGit && (strings.HasSuffix(base, ".lock") || base == "packed-refs.new") ||
		part == GitObject && (strings.HasPrefix(base, "tmp_") || strings.HasPrefix(base, ".tmp-"))
}

func cacheName(name string) bool {
	switch name {
	case "node_modules", "site-packages", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox",
		".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".pnpm-store", ".zig-cache":
		return true
	}
	return false
}

func namesCache(name string) bool {
	for segment := range strings.SplitSeq(name, "/") {
		if cacheName(segment) {
			return true
		}
	}
	return false
}

// Cache reports whether name is, or lies in, a folder that a tool can make again.
func (c *Classifier) Cache(name string) bool {
	return !path.IsAbs(name) && (namesCache(name) || c.tagged(path.Dir(name)))
}

// CacheTop returns the outermost cache folder at or above name, or else name.
func (c *Classifier) CacheTop(name string) string {
	top := name
	for dir := name; dir != "." && dir != "/"; dir = path.Dir(dir) {
		if cacheName(path.Base(dir)) || c.tagged(dir) {
			top = dir
		}
	}
	return top
}

// tagged never holds for the workspace itself.
func (c *Classifier) tagged(dir string) bool {
	return dir != "." && remember(&c.caches, dir, func() bool {
		return c.tagged(path.Dir(dir)) || c.Has(dir+"/CACHEDIR.TAG") || c.Has(dir+"/pyvenv.cfg")
	})
}
