package fork

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"realm/hostfs"
	"realm/hostfs/gitdir"
	"realm/hostfs/watch"
	"realm/spec"
)

// This file gives a fork repositories of its own: none of its git files may lead
// to the workspace's, inside the sandbox or in an editor on the host.

// isObject reports whether a file in a git folder is named after its content.
func isObject(path string) bool {
	dir, name := filepath.Split(path)
	inStore := strings.Contains("/"+dir, "/objects/") && !strings.Contains("/"+dir, "/refs/")
	return inStore && (strings.HasSuffix(dir, "objects/pack/") && strings.HasPrefix(name, "pack-") || len(name) >= 38 && strings.Trim(name, "0123456789abcdef") == "")
}

// sharedParts are what a linked worktree takes from the common git folder; see gitrepository-layout(5).
var sharedParts = []string{"objects", "refs", "logs", "packed-refs", "config", "hooks", "info", "shallow", "lfs", "rr-cache", "remotes", "branches", "description"}

// privateParts, within those, are the main checkout's own.
var privateParts = []string{"logs/HEAD", "refs/bisect", "refs/worktree", "refs/rewritten", "logs/refs/bisect", "logs/refs/worktree", "logs/refs/rewritten", "info/sparse-checkout"}

// planGit finds the workspace's checkouts, and returns its job with those that
// copy in a git folder from outside it.
func (c *copier) planGit(ctx context.Context, workspace *job) ([]*job, error) {
	jobs, outside := []*job{workspace}, false
	for dir := range func(yield func(*entry) bool) { _ = yield(workspace.top) && workspace.top.each(yield) } {
		i := slices.IndexFunc(dir.below, func(e *entry) bool { return e.name == ".git" })
		if i < 0 || dir.inGit {
			continue
		}
		pointer := dir.below[i]
		at, ok := c.checkouts.find(dir.path)
		switch {
		case !ok && !pointer.is(unix.S_IFDIR) && !dir.ignored:
			dir.below = slices.Delete(dir.below, i, i+1)
			c.leaveOut(pointer.path, "leads to a git folder that the policy does not grant")
		case !ok:
		case at.Own == c.origin.GitDir:
			dir.below, outside = slices.Delete(dir.below, i, i+1), true
		case pointer.is(unix.S_IFREG):
			way, _ := filepath.Rel(dir.path, c.checkouts.inFork(at.Own))
			pointer.as = []byte("gitdir: " + way + "\n")
		}
		// A linked worktree within the workspace has its commits in another checkout's repository.
		if ok && !dir.ignored && (at.Own == at.Common || at.Own == c.origin.GitDir) {
			c.tops = append(c.tops, dir.path)
		}
	}
	if !outside {
		return jobs, nil
	}
	own, common := c.origin.GitDir, spec.CommonGitDir(c.origin.GitDir)
	if _, reftable := c.checkouts.folder(own).line(reftableList); reftable && own != common {
		return nil, spec.Errorf(spec.WorkspaceInvalid, "a linked worktree whose refs are in reftables cannot be forked").WithHint("fork its main checkout")
	}
	for _, dir := range slices.Compact([]string{common, own}) {
		root, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if err != nil {
			return nil, cannotRead(dir, err)
		}
		c.opened = append(c.opened, root)
		j := &job{root: root, top: &entry{path: ".", inGit: true}, to: workspace.to + "/.git"}
		if err := (walker{keep: func(e *entry) bool {
			first, _, _ := strings.Cut(e.path, "/")
			if dir != own {
				return isGitData(e) && slices.Contains(sharedParts, first) && !slices.Contains(privateParts, e.path)
			}
			return isGitData(e) && !slices.Contains([]string{"commondir", "gitdir", "locked", "worktrees"}, first)
		}}).walk(ctx, root, j.top); err != nil {
			return nil, cannotRead(dir, err)
		}
		for e := range j.top.all {
			if e.is(unix.S_IFREG) && (e.name == "config" || e.name == "config.worktree") && !strings.Contains("/"+e.path, "/refs/") {
				e.as = c.movedConfig(dir, e.path)
			}
		}
		jobs = append(jobs, j)
	}
	return jobs, nil
}

func isGitData(e *entry) bool {
	return !strings.HasSuffix(e.name, ".lock") && !hostfs.IsTemp(e.name)
}

// movedConfig returns a config from the git folder outside as it must read in the
// fork's .git, or nil if it can stay as it is.
func (c *copier) movedConfig(outside, path string) []byte {
	text, _ := gitdir.Read(c.checkouts.folder(outside), path, gitdir.MaxConfigBytes)
	settings, err := gitdir.ParseConfig(text)
	dir, changed := filepath.Dir(path), false
	for i, s := range settings {
		switch checkout := s.Value; {
		case s.Key() == "core.bare" && s.Value != "false" && dir == ".":
			settings[i].Value, changed = "false", true
		case s.Key() == "core.worktree":
			if !filepath.IsAbs(checkout) {
				checkout = filepath.Join(outside, dir, checkout)
			}
			if dir == "." || !spec.Within(checkout, c.checkouts.inside) {
				checkout = c.checkouts.inside
			}
			settings[i].Value, _ = filepath.Rel(filepath.Join(c.checkouts.inside, ".git", dir), checkout)
			changed = true
		}
	}
	if err != nil || !changed {
		return nil
	}
	return settings.Bytes()
}

// staged returns what git's index has for a regular file, or nil.
func (c *copier) staged(e *entry) []byte {
	if e.scope == nil || !e.is(unix.S_IFREG) || e.scope.tracked()[e.path] == "" {
		return nil
	}
	for top := filepath.Dir(e.path); ; top = filepath.Dir(top) {
		if at, ok := c.checkouts.find(top); ok {
			store := c.checkouts.store(at)
			defer store.Close()
			data, _ := store.Blob(e.scope.tracked()[e.path])
			return data
		} else if top == "." {
			return nil
		}
	}
}

// finishGit notes where each repository starts, and sees that it has those commits.
func (c *copier) finishGit(ctx context.Context, workspace *job, gitDirs map[string]string) (repositories []*repository, err error) {
	copies := &checkouts{root: unix.AT_FDCWD}
	for _, top := range c.tops {
		at, ok := c.checkouts.find(top)
		if !ok {
			continue
		}
		gitDirs[top] = c.checkouts.inFork(at.Common)
		copied := copies.folder(filepath.Join(workspace.to, gitDirs[top]))
		refs, _ := copies.refs(gitPlace{copied.dir, copied.dir})
		tips := map[string]bool{}
		for _, ref := range refs {
			if ref.ID != "" {
				tips[ref.ID.String()] = true
			}
		}
		repositories = append(repositories, &repository{Top: []byte(top), Tips: slices.Sorted(maps.Keys(tips))})
		if err := c.catchUp(ctx, c.checkouts.folder(at.Common), copied, workspace.links); err != nil {
			return nil, err
		}
	}
	return repositories, nil
}

// catchUp copies the objects that git has stored since they were listed. The
// refs and the index were copied later than that, and may name them.
func (c *copier) catchUp(ctx context.Context, from, to gitFolder, links bool) error {
	root, err := from.open("objects", unix.O_RDONLY|unix.O_DIRECTORY)
	if watch.Gone(err) {
		return nil
	} else if err != nil {
		return cannotRead(from.dir, err)
	}
	defer unix.Close(root)
	j := &job{root: root, top: &entry{path: ".", inGit: true}, to: to.dir + "/objects", again: true, links: links}
	err = walker{keep: func(e *entry) bool {
		had, err := os.Lstat(filepath.Join(j.to, e.path))
		if e.is(unix.S_IFDIR) {
			// A folder's copy has the time that it had when listed, which a recent change may not have moved.
			return (len(e.name) == 2 || e.name == "pack") && (err != nil || had.ModTime().UnixNano() != e.stat.Mtim.Nano() || c.began.Sub(had.ModTime()).Seconds() < 2)
		}
		return errors.Is(err, os.ErrNotExist) && isObject("objects/"+e.path)
	}}.walk(ctx, root, j.top)
	if err != nil {
		return cannotRead(from.dir, err)
	}
	return c.run(ctx, j)
}
