package integration

import (
	"testing"

	"realm/integration/internal/rig"
	"realm/spec"
)

func TestSubmoduleCommitsComeFromAFork(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(forkProject + ` && git init -q ../lib && git -C ../lib commit -qm lib --allow-empty &&
			git -c protocol.file.allow=always submodule -q add ../lib sub && git commit -qm sub`).OK()
		newFork(r, "f")
		inFork(r, "f", "cd sub; echo n >n; git add n; git commit -qm inner; cd ..; git commit -qm bump sub").OK()
		r.Ctl("fork", "accept", "f").OK()
		r.Host("git log -1 --format=%s realm/f; git -C sub log -1 --format=%s realm/f").Prints("bump\ninner\n")
		inFork(r, "f", "git rm -q --cached sub; git commit -qm removal").OK()
		r.Ctl("fork", "accept", "f").OK()
		r.Host("git log -1 --format=%s realm/f").Prints("removal\n")
	})
}

func TestWorktreesWorkInAFork(t *testing.T) {
	for _, gate := range []string{"auto", "off"} {
		t.Run("gate "+gate, func(t *testing.T) {
			rig.Each(t, func(_ *testing.T, r *rig.Rig) {
				r.SetPolicy(map[string]any{"writeGate": gate})
				r.Host(forkProject + " && git worktree add -q build/old").OK()
				newFork(r, "f")
				before := r.Host(treeState).Stdout
				inFork(r, "f", "git worktree add -q build/new; git worktree add -q wt; git worktree add -q .claude/worktrees/w").OK()
				inFork(r, "f", "for d in build/old build/new wt .claude/worktrees/w; do echo $d >>$d/a.txt; git -C $d commit -qam $d; done").OK()
				inFork(r, "f", "git worktree remove wt; git worktree remove .claude/worktrees/w; echo more >>build/new/a.txt").OK()
				r.Host(treeState).Prints(before)
				r.Ctl("fork", "accept", "f").OK()
				r.Host("git show -s --format=%s realm/f+old realm/f+new realm/f+wt").Prints("build/old\nbuild/new\nwt\n")
				r.Ctl("fork", "drop", "f").Refused(spec.UnacceptedWork).Says("build/new/a.txt")
			})
		})
	}
}

func TestWorkspacesPathMeansTheForkToItsGuard(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(forkProject + ` && mkdir hk && git config core.hooksPath "$PWD/hk"`).OK()
		newFork(r, "f")
		inFork(r, "f", "echo x >hk/pre-commit").Fails()
		inFork(r, "f", `echo "@$PWD/a.txt" >CLAUDE.md; echo more >>a.txt`).OK()
		inFork(r, "f", "cat CLAUDE.md; tail -1 a.txt").Prints("@" + r.Workspace + "/a.txt\nmore\n")
		// In the fork's folder on the host, these would lead to the real workspace.
		inFork(r, "f", `mkdir d; echo "@$PWD/.env" >AGENTS.md; echo "gitdir: $PWD/.git" >d/.git`)
		inFork(r, "f", `git config core.worktree "$PWD"`).Fails()
		inFork(r, "f", "ls -A d; test ! -e AGENTS.md").OK().Prints("")
	})
}
