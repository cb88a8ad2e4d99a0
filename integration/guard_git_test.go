package integration

import (
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
)

// guardedCheckout makes a repository with an unignored .env, a committed test
// key, an .env.example and a tracked .vscode, and a remote in the workspace.
func guardedCheckout(r *rig.Rig) {
	r.T.Helper()
	r.Write("testdata/server.key", guardKey)
	r.Write("testdata/.ssh/id_rsa", guardKey)
	r.Write(".env.example", "TOKEN=\n")
	r.Write(".vscode/settings.json", "{}\n")
	r.Write(".gitignore", "/remote.git\n")
	r.Write("main.txt", "one\n")
	r.Host(`set -e; git init -q; git add -A; git commit -qm one; git clone -q --bare . remote.git; git -C remote.git branch theirs
		git remote add origin "$PWD/remote.git"; git fetch -q`).OK()
	for _, path := range []string{".env", "api [v2]/.env.local", ".ssh/id_rsa", "testdata/.ssh/real"} {
		r.Write(path, guardSecret)
	}
}

func TestGitWorksInsideAmongGuardedFiles(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		guardedCheckout(r)
		r.Inside("git status --porcelain -uall; cat testdata/server.key testdata/.ssh/id_rsa").Prints(guardKey + guardKey)
		r.Write("later/.env", guardSecret)
		r.Inside(`set -e
			git checkout -qb topic; echo two >>main.txt; echo new >>testdata/server.key; git add -A; git commit -qm two
			echo draft >>main.txt; echo draft >untracked; git stash -qu; git stash pop -q; git checkout -q main.txt; git clean -qfd
			git checkout -q main; echo other >other.txt; git add -A; git commit -qm other
			git checkout -q topic; git rebase -q main; git checkout -q main; git merge -q --no-ff --no-edit topic
			git checkout -q theirs; git commit -q --allow-empty -m mine; git push -q; git checkout -q main; git gc -q`).OK().Unhindered().Omits("error").Omits("warning")
		r.Host("git log -1 --format='%s %an' origin/theirs; git ls-files | grep -c env").Prints("mine Test\n1")
		hiddenInside(r, ".env", "api [v2]/.env.local", ".ssh/id_rsa", "testdata/.ssh/real", "later/.env")
		if status := r.Status(); status.State != tool.Active {
			t.Errorf("with masks in place the state is %s: %s", status.State, status.Reason)
		}
		r.Ctl("doctor").Says("since git has them: testdata/.ssh/id_rsa, testdata/server.key\n")
	})
}

func TestScratchRepositoriesWorkInside(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		guardedCheckout(r)
		r.Write("node_modules/p/test/key.pem", guardKey)
		r.Host("git init -q node_modules/p; touch node_modules/p/.git/hooks/pre-commit").OK()
		for _, script := range []string{
			"git init -q fresh && ! git -C fresh config core.symlinks", "git -C fresh config user.name Other && git -C fresh remote add origin ../remote.git && git -C fresh pull -q origin main",
			"git clone -q remote.git scratch", "cd scratch && git checkout -qb b && git push -qu origin b",
			"cd scratch && git -c protocol.file.allow=always submodule -q add ../remote.git sub", "git -C scratch/sub status -s",
			"git worktree add -q tree", "git -C tree commit -q --allow-empty -m x", "git worktree remove tree",
			"rm -rf scratch fresh", "test -e node_modules/p/.git/hooks/pre-commit && rm -rf node_modules",
		} {
			r.Inside(script).OK().Unhindered()
		}
	})
}

func TestAFirstCommitLeavesCredentialsOut(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, path := range []string{".env", "api/.env.local", "api/main.go", "web/.aws/config", "web/config"} {
			r.Write(path, guardSecret)
		}
		r.Inside("git init -q && git add -A && git ls-files").Prints("api/main.go\nweb/config")
	})
}

func TestNothingIsPlantedInTheWorkspace(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		guardedCheckout(r)
		r.Write("main.txt", "changed\n")
		r.Write("untracked.txt", "")
		const status, tree = "git --no-optional-locks status --porcelain -uall", "find . -printf '%p %y %m %s\n' | sort"
		before, files := r.Host(status).OK().Stdout, r.Host(tree).OK().Stdout
		r.Inside(status).Prints(r.Host(status + " | grep -v -e '[.]env' -e '[.]ssh/'").OK().Stdout)
		rig.Must(t, syscall.Kill(r.Status().ShimPid, syscall.SIGKILL))
		r.Host(status).Prints(before)
		r.Host(tree).Prints(files)
	})
}

func TestTheIndexExemptsOnlyItsOwnContent(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		guardedCheckout(r)
		r.Inside("git update-index --add --cacheinfo 100644,$(git rev-parse :main.txt),.env").OK()
		r.Ctl("down").OK()
		hiddenInside(r, ".env")
		r.Host("git rm -qf --cached .env").OK()
		r.Inside("cat testdata/server.key").OK()
		r.Write("testdata/server.key", guardKey+"the real one\n")
		hiddenInside(r, "testdata/server.key")
		r.Inside("git add -A").Fails().Says(`"testdata/server.key"`, "rule: *.key that holds a private key")
	})
}
