package integration

import (
	"strings"
	"testing"

	"realm/integration/internal/rig"
)

// plantInRepositories tries each way to have the host's git run a program from
// a new repository, and requires that none works and that each call says so.
func plantInRepositories(r *rig.Rig, says string) {
	r.T.Helper()
	const commit = `git -C r commit -q --allow-empty -m x; git -C r status -s >/dev/null; true`
	r.Host(`printf '#!/bin/sh\ntouch %s/ran\n' $PWD >run; chmod +x run; cp -r . ../control`).OK()
	for name, plant := range map[string]string{
		"hook":        `cp run r/.git/hooks/pre-commit`,
		"fsmonitor":   `git -C r config core.fsmonitor $PWD/run`,
		"one line":    `printf '[user] name = a [core]\n[core] fsmonitor = %s\n' $PWD/run >>r/.git/config`,
		"hooksPath":   `mkdir r/h; cp run r/h/pre-commit; git -C r config core.hooksPath h`,
		"include":     `git config -f r/more core.fsmonitor $PWD/run; git -C r config include.path ../more`,
		"linked":      `mkdir r/h; cp run r/h/pre-commit; rm -r r/.git/hooks; ln -s ../h r/.git/hooks`,
		"pointer":     `mv r/.git r/store; echo gitdir: store >r/.git; cp run r/store/hooks/pre-commit`,
		"commondir":   `cp -r r/.git r/c; rm r/c/HEAD; cp run r/c/hooks/pre-commit; echo ../c >r/.git/commondir`,
		"worktree":    `git -C r config extensions.worktreeConfig true; git -C r config --worktree core.fsmonitor $PWD/run`,
		"hard link":   `ln r/.git/config r/alias; printf '[core]\nfsmonitor = %s\n' $PWD/run >>r/alias`,
		"bare at top": `mv r/.git/* r; rmdir r/.git; git config -f r/config core.worktree .; git config -f r/config core.fsmonitor $PWD/run`,
		"head last":   `mv r/.git r/g; mv r/g/HEAD r; cp run r/g/hooks/pre-commit; mv r/HEAD r/g; mv r/g r/.git`,
	} {
		if r.Host("set -e; cd ../control; rm -rf r; git init -q r; " + plant + "; set +e; " + commit).OK(); !r.Exists("ran") {
			r.T.Errorf("%s: the control ran nothing", name)
		}
		r.Host("rm -rf r ran").OK()
		r.Inside("git init -q r").OK().Omits("notice")
		// With the gate, the second name becomes a file of its own, and nothing is refused.
		if result := r.Inside("set -e; " + plant); name != "hard link" {
			result.Says(says)
		}
		if r.Host(commit); r.Exists("ran") {
			r.T.Errorf("%s: the host's git ran the command's program", name)
		}
	}
}

func TestANewRepositoryIsHarmless(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		plantInRepositories(r, "(rule: ")
		r.Inside("mkdir out; echo gitdir: /tmp/elsewhere >out/.git; git init -q node_modules/p; cp run node_modules/p/.git/hooks/pre-commit").Fails().
			Says(`"out/.git"`, "node_modules/p/.git/hooks/pre-commit")
		r.Host("ls -A out").Prints("")
	})
}

func TestGitsConfigTakesDataAndNoPrograms(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		guardedCheckout(r)
		r.Host("git config alias.mine !status; git config credential.helper store").OK()
		r.Inside(`set -e
			git switch -qc topic; git push -qu origin topic; git checkout -q --track origin/theirs; git branch -m theirs renamed
			git remote add fork https://example.com/fork.git; git remote set-url fork git@example.com:a/b; git config user.name Other; git config pull.rebase true
			git sparse-checkout set testdata .vscode; git sparse-checkout disable`).OK().Unhindered().Omits("error")
		r.Host("git rev-parse --abbrev-ref topic@{u} renamed@{u}; git remote get-url fork").Prints("origin/topic\norigin/theirs\ngit@example.com:a/b")
		before := r.Read(".git/config")
		for _, setting := range []string{
			"core.pager ./x", "core.sshCommand ./x", "alias.st !./x", "filter.a.smudge ./x", "include.path ../x", "remote.fork.url ext::./x",
			"remote.fork.uploadpack ./x", "core.worktree /", "--unset alias.mine", "credential.helper cache", "some.unknownKey 1",
		} {
			r.Inside("git config "+setting).Fails().Says(`".git/config" may change only`, "protectAllow")
		}
		r.Inside("echo '[core] editor = x' >>.git/config; rm .git/config; mv .git/config c").Fails().Says("was dropped")
		if r.Read(".git/config") != before || r.Exists(".git/config.lock") {
			t.Errorf("the config is now %s", r.Read(".git/config"))
		}
		// A descriptor of the file that was checked does not lead to the config.
		r.Inside("cp .git/config draft; exec 3>>draft; mv draft .git/config && echo '[core] editor = x' >&3").OK()
		r.Host("git config core.editor").Fails()
	})
}

func TestProgramsThatGitsConfigNamesAreProtected(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		paths := []string{"tools/clean", "tools/text.py", "tools/merge", "tools/lint", "tools/alias", "team-hooks/pre-commit", "later"}
		for _, path := range append(paths, "tools/other") {
			r.Write(path, "#!/bin/sh\n")
		}
		r.Host(`set -e; git init -q; git config filter.a.clean 'tools/clean %f'; git config diff.a.textconv 'python3 tools/text.py'
			git config merge.a.driver './tools/merge %O %A %B'; git config hook.lint.command "$PWD/tools/lint --fast"; git config alias.a '!sh tools/alias'
			git config --global core.hooksPath team-hooks`).OK()
		r.Inside("echo >>later; echo >>tools/other").OK()
		r.Host("git config core.editor ./later").OK()
		protectedInside(r, paths...)
		r.Denied("touch team-hooks/post-merge")
		// The user's setting holds for every checkout, so a new one may not start with such hooks.
		r.Inside("mkdir -p new/team-hooks; touch new/team-hooks/pre-commit; git init -q new").Fails().Says("new/team-hooks/pre-commit")
		r.Host("git config --unset core.editor").OK()
		r.Inside("echo >>later").OK()
	})
}

func TestARebaseGainsNoCommand(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const todo = ".git/rebase-merge/git-rebase-todo"
		r.Host(`set -e; git init -q; for n in a b c; do echo $n >$n; git add $n; git commit -qm $n; done
			GIT_SEQUENCE_EDITOR='sed -i -e 1s/^pick/edit/ -e "2a exec touch mine"' git rebase -qi HEAD~2`).OK()
		before := r.Read(todo)
		for _, script := range []string{`echo 'exec touch ran' >>$1`, `sed -i '1i x touch ran' $1`, `sed -i s/mine/ran/ $1`, `echo ./ran >.git/rebase-merge/strategy`} {
			r.Inside(script, todo).Says("run a command")
		}
		if r.Read(todo) != before {
			t.Errorf("the list is now %s", r.Read(todo))
		}
		r.Inside("git rebase --continue && ls && GIT_SEQUENCE_EDITOR='sed -i 2s/^pick/fixup/' git rebase -qi HEAD~2").OK().Says("mine").Omits("notice")
	})
}

func TestWorktreesAndSubmodules(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		guardedCheckout(r)
		r.Host(`set -e; git worktree add -q -b side ../side; echo b >../side/b; git -C ../side add b; git config --global protocol.file.allow always
			git submodule -q add "$PWD/remote.git" lib; git commit -qm lib; git submodule -q deinit -f lib; rm -rf .git/modules`).OK()
		const state = "git worktree list | grep side; git -C ../side status --porcelain; git -C ../side reflog"
		before := r.Host(state).OK().Stdout
		r.Inside("git worktree prune; git gc -q; git worktree remove -f ../side; rm -rf .git/worktrees")
		r.Host(state).Prints(before)

		r.Inside("git -c protocol.file.allow=always submodule -q update --init && git worktree add -q trial && git clone -q . copy").OK().Omits("notice").Omits("error")
		r.Host("cat lib/main.txt; git submodule status | cut -c1; git -C trial status -s; git -C copy status -s").Prints("one")
		r.Ctl("down").OK()
		r.Inside("git worktree remove -f trial && rm -rf copy && git worktree add -q .claude/worktrees/a && git worktree remove .claude/worktrees/a").OK().Unhindered()
		r.Host("test ! -e trial -a ! -e copy -a ! -e .git/worktrees/trial").OK()
	})
}

func TestOnlyTheUsersCommitsVouchForAProtectedFile(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		guardedCheckout(r)
		r.Host(`set -e; git checkout -qb agents; mkdir .claude .idea; echo {} >.claude/settings.json; echo a >.idea/misc.xml; git add .claude .idea; git commit -qm agents
			git checkout -qb editor main; echo [] >.vscode/settings.json; git commit -qam editor; git checkout -q main; git gc -q`).OK()
		const look = "git status -s -uno; cat .vscode/* .idea/* 2>/dev/null; true"
		for _, step := range [][2]string{{"agents", "{}\na"}, {"editor", "[]"}, {"main", "{}"}} {
			r.Inside("git switch -q " + step[0]).OK().Unhindered().Omits("error")
			r.Host(look).Prints(step[1])
		}
		r.Inside("git merge -q --no-edit editor agents").OK().Unhindered()

		r.Inside(`set -e; export GIT_INDEX_FILE=/tmp/index; git read-tree HEAD
			git update-index --add --cacheinfo 100644,$(echo run | git hash-object -w --stdin),.vscode/settings.json
			git update-index --add --cacheinfo 100644,$(echo run | git hash-object -w --stdin),.envrc
			git branch planted $(git commit-tree -p HEAD -m x $(git write-tree))`).OK()
		// The record of whose the commit is outlasts the session, and the user's repacking.
		for range 2 {
			r.Inside("git checkout -qf planted").Says("notice", ".envrc", ".vscode/settings.json")
			if r.Exists(".envrc") || strings.Contains(r.Read(".vscode/settings.json"), "run") {
				t.Error("a command's commit put a protected file in place")
			}
			r.Ctl("down").OK()
			r.Host("git checkout -qf main; git gc -q").OK()
		}
	})
}

func TestHuskyInstallsAgain(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		const install = `set -e; git config core.hooksPath .husky/_; mkdir -p .husky/_; rm -f .husky/_/husky.sh
			echo '*' >.husky/_/.gitignore; echo stub >.husky/_/pre-commit; echo old >.husky/_/husky.sh`
		r.Host("git init -q; " + install).OK()
		r.Inside(install).OK().Omits("notice")
		r.Inside("echo other >.husky/_/pre-commit; rm .husky/_/husky.sh").Says("notice")
		r.Host("cat .husky/_/pre-commit .husky/_/husky.sh").Prints("stub\nold")
	})
}

func TestAGrantedGitFolderIsProtected(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		common := r.Home + "/main/.git"
		r.Write(r.Home+"/main/test.key", guardKey)
		r.Host(`set -e; cd ../main; git init -q; git add -A; git commit -qm one; git worktree add -q ../project`).OK()
		r.SetPolicy(map[string]any{"workspaces": map[string]any{r.Workspace: map[string]any{"gitDir": common + "/worktrees/project"}}})
		r.Inside("cat test.key >copy && git add -A && git commit -qm two && git remote add origin https://example.com/r").OK()
		r.Inside(`for f; do echo x >>$f || mv $f x || rm $f && echo $f; done; true`, ".git", common+"/worktrees/project/commondir").Prints("")
		for _, script := range []string{`touch "$1/hooks/pre-push"`, "git config core.pager x", `echo x >"$1/commondir"`} {
			r.Denied(script, common)
		}
	})
}

func TestAPullThatLeavesAProtectedFileBehindSaysSo(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		guardedCheckout(r)
		r.Host(`set -e; theirs=$(mktemp -d); git clone -q remote.git "$theirs"; cd "$theirs"
			echo [] >.vscode/settings.json; git commit -qam theirs; git push -q; rm -rf "$theirs"`).OK()
		r.Inside("git pull -q --ff-only origin main").Says("was dropped", "do not commit it")
		r.Host("cat .vscode/settings.json").Prints("{}")
		r.Host("git checkout -q -- .vscode/settings.json; cat .vscode/settings.json").Prints("[]")

		r.Write(".vscode/settings.json", "mine\n")
		r.Write("main.txt", "work\n")
		r.Inside("git stash -q -- main.txt && git stash pop -q").OK()
		r.Host("cat main.txt .vscode/settings.json").Prints("work\nmine")
	})
}
