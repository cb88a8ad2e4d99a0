package rule

import (
	"testing"

	"realm/spec"
)

func TestGitInAFork(t *testing.T) {
	w := newFake(gitFolder(".git").with(gitFolder(origin+"/.git")).with(gitFolder("r/.git")).with(files{
		".git/config": "[core]\nhooksPath = " + origin + "/hk\n[include]\npath = " + origin + "/more\n",
		"more":        "", origin + "/more": "[core]\nfsmonitor = ./monitor\n",
		"hk/": "", "wt/": "", ".git/description": "",

		"old/.git": "gitdir: ../.git/worktrees/old", ".git/worktrees/old/gitdir": origin + "/old/.git", origin + "/old/.git": "", origin + "/.git/worktrees/old/": "",
		".git/worktrees/old/HEAD": "", ".git/worktrees/far/gitdir": home + "/far/.git", home + "/far/.git": "",
		origin + "/.git/modules": "-> /elsewhere",
	}), spec.Policy{}, nil)
	const points = "write wt/.git gitdir: " + origin
	rows{
		points + "/.git/worktrees/wt": allowed, "touch .git/worktrees/old/index": allowed, "touch .git/worktrees/far/index": RuleWorktree,
		"touch hk/pre-commit": "core.hooksPath", "touch monitor": "core.fsmonitor",

		// On the host, each would lead from the fork's folder into the real workspace.
		points + "/.git": RuleGit, points + "/.git/worktrees/old": RuleGit, points + "/r/.git/worktrees/wt": RuleGit,
		points + "/x/../.git/worktrees/wt": RuleGit, points + "/.git/modules/m/worktrees/wt": RuleGit,
		"write r/.git/config [core]\nworktree = " + origin + "/r":     ".git/config",
		"write .git/worktrees/old/commondir " + origin + "/.git":      RuleCommonDir,
		"symlink " + origin + "/.git/description .git/COMMIT_EDITMSG": "a link in a git folder",
	}.check(t, w)
}

func TestInstructionsInAFork(t *testing.T) {
	w := newFake(files{
		"same.md": "text", origin + "/same.md": "text", "new.md": "", "moved": "", origin + "/moved": "a secret",
		"linked": "", origin + "/linked": "-> ../../notes", home + "/notes": "", home + "/projects/other": "",
		"outer.md": "@moved", origin + "/outer.md": "@moved",
		"AGENTS.md": "@" + origin + "/edited.md", "edited.md": "new", origin + "/edited.md": "old",
	}, spec.Policy{}, nil)
	const imports, refused = "write CLAUDE.md @" + origin, RuleInstructions
	rows{
		imports + "/same.md": allowed, imports + "/new.md": allowed, "write CLAUDE.md @moved": allowed,
		"write edited.md newer": allowed, "write edited.md @.env": refused,
		imports + "/.env": refused, imports + "/moved": refused, imports + "/linked": refused, imports + "/outer.md": refused, imports + "/../other": refused,
	}.check(t, w)
}
