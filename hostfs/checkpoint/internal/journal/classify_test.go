package journal

import (
	"slices"
	"testing"
)

func classifierOver(paths ...string) *Classifier {
	return &Classifier{Has: func(path string) bool { return slices.Contains(paths, path) }}
}

func TestRolesInGitFolders(t *testing.T) {
	var bare []string
	for _, dir := range []string{"bare", "/srv/store", ".git/modules/lib", "/home/me/main/.git/worktrees/w"} {
		bare = append(bare, dir+"/HEAD", dir+"/objects", dir+"/refs")
	}
	for _, c := range []struct {
		path, dir string
		part      GitPart
	}{
		{"src/objects/a", "", NotGit},
		{"x.git/refs/a", "", NotGit},
		{".git/objects/ab/cd", ".git", GitObject},
		{".git/objects/info/alternates", ".git", GitSetup},
		{"x.git/.git/refs/heads/main", "x.git/.git", GitRef},
		{".git/modules/lib/index", ".git/modules/lib", GitIndex},
		{".git/rebase-merge/done", ".git", GitState},
		{"bare/packed-refs", "bare", GitRef},
		{"/srv/store/objects/ab/cd", "/srv/store", GitObject},
		{"/home/me/main/.git/refs/heads/w", "/home/me/main/.git", GitRef},
		{"/home/me/main/.git/worktrees/w/HEAD", "/home/me/main/.git/worktrees/w", GitRef},
	} {
		if dir, part := classifierOver(bare...).Git(c.path); dir != c.dir || part != c.part {
			t.Errorf("%s: got role %d in %q, want %d in %q", c.path, part, dir, c.part, c.dir)
		}
	}
}

func TestCaches(t *testing.T) {
	c := classifierOver("target/CACHEDIR.TAG", "env/pyvenv.cfg", "CACHEDIR.TAG", "./CACHEDIR.TAG")
	for path, top := range map[string]string{
		"web/node_modules/a/node_modules/b": "web/node_modules", "target/debug/app": "target", "env/bin/python": "env", "src/target/a": "", "main.c": "",
	} {
		if c.Cache(path) != (top != "") || top != "" && c.CacheTop(path) != top {
			t.Errorf("%s: a cache: %v, in %q", path, c.Cache(path), c.CacheTop(path))
		}
	}
}
