package integration

import (
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// forkProject is a checkout with uncommitted, untracked and ignored files.
const forkProject = `git init -q . && seq 30 >a.txt && echo b >b.txt && printf 'node_modules\nbuild\n.env\n' >.gitignore && git add . && git commit -qm first &&
	echo uncommitted >>b.txt && echo untracked >new.txt && echo KEY=1 >.env && mkdir -p build node_modules/dep && echo built >build/out && echo dep >node_modules/dep/index.js`

// treeState prints all that a write could change below the current folder, but the times that a new hard link moves.
const treeState = `find . "$@" -printf '%p %m %T@ %l\n' | sort; find . "$@" -type f -exec sha1sum {} + | sort`

func inFork(r *rig.Rig, name, script string, args ...string) rig.Result {
	r.T.Helper()
	return r.Ctl(append([]string{"exec", "--fork", name, "--", "sh", "-ec", script, "sh"}, args...)...)
}

func newFork(r *rig.Rig, name string) (f tool.Fork) {
	r.T.Helper()
	r.Ctl("fork", "new", name, "--json").OK().JSON(&f)
	return f
}

func TestForkIsTheWorkspaceAsItWasWithoutCredentials(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(forkProject).OK()
		status := r.Host("git status --short").Stdout
		r.Ctl("fork", "new", "f").OK().Says("not copied: .env")
		r.Host("echo later >>a.txt; echo later >later.txt; git commit -qam later").OK()
		inFork(r, "f", "pwd; git status --short; cat build/out node_modules/dep/index.js; test ! -e .env; git log --format=%s; tail -1 a.txt").
			Prints(r.Workspace + "\n" + status + "built\ndep\nfirst\n30\n")
		inFork(r, "f", "realmctl status").Says("in its fork f")
		r.Ctl("fork", "new", "f").Refused(spec.AlreadyExists)
		r.Ctl("fork", "new", "../x").Refused(spec.SchemaInvalid)
		inFork(r, "missing", "touch ran").Refused(spec.NotFound)
		r.Ctl("exec", "--fork", "", "touch", "ran").Says("--fork is empty")
		r.Host("test ! -e ran").OK()
	})
}

func TestNoWriteGetsOutOfAFork(t *testing.T) {
	const writes = `echo x >>a.txt; echo x >>node_modules/dep/index.js; chmod 600 node_modules/dep/mode; touch node_modules/dep/time; truncate -s0 node_modules/dep/cut
		ln node_modules/dep/linked alias; echo x >>alias; git commit -qam inside; git branch other; git gc -q; touch ~/mark`
	for _, gate := range []string{"auto", "off"} {
		t.Run("gate "+gate, func(t *testing.T) {
			rig.Each(t, func(_ *testing.T, r *rig.Rig) {
				shared := r.Mkdir(r.Base + "/shared")
				rig.Must(r.T, os.Chmod(shared, 0o777))
				policy := map[string]any{"mounts": []spec.Mount{{Source: shared, Writable: true}}}
				r.SetPolicy(policy)
				r.Host(forkProject + " && for f in mode time cut linked; do echo $f >node_modules/dep/$f; done").OK()
				newFork(r, "f")
				other := newFork(r, "other")
				// The forks were made with hard links, whether or not the gate is on now.
				r.Host("stat -c %h node_modules/dep/index.js").Prints("3\n")
				policy["writeGate"] = gate
				r.SetPolicy(policy)
				before := r.Host(treeState, shared, other.Path).Stdout
				inFork(r, "f", writes).OK()
				inFork(r, "f", `touch "$1"/x`, shared).Fails()
				r.Ctl("allow", "--fork", "f", "--mount", r.Mkdir(r.Base+"/more"), "--writable").Refused(spec.PolicyDenied)
				r.Host(treeState, shared, other.Path).Prints(before)
				inFork(r, "other", "test ! -e ~/mark").OK()
				r.Inside(`test ! -e ~/mark && touch "$1"/x`, shared).OK()
			})
		})
	}
}

func TestForkOfAWorktreeHasAGitFolderOfItsOwn(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(forkProject + " && git worktree add -q ../linked").OK()
		r.Dir = r.Home + "/linked"
		r.Ctl("init").OK()
		newFork(r, "f")
		before := r.Host(treeState, r.Workspace).Stdout
		inFork(r, "f", "echo x >>a.txt; git commit -qam inside").OK()
		r.Host(treeState, r.Workspace).Prints(before)
		r.Ctl("fork", "accept", "f").OK().Says("realm/f")
		r.Host("git log --format=%s realm/f; git log --format=%s; git fsck 2>&1").Prints("inside\nfirst\nfirst\n")
	})
}

func TestAcceptMergesAndCanBeUndoneAndRepeated(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(forkProject).OK()
		f := newFork(r, "f")
		inFork(r, "f", "sed -i s/^2$/fork/ a.txt; git commit -qam two; echo made >made.txt; echo rebuilt >build/out").OK()
		r.Host("sed -i s/^29$/user/ a.txt").OK()
		r.Ctl("fork", "list").OK().Says("f ", "active", "1 added, 1 changed, 1 commit", "none")
		r.Ctl("fork", "diff", "f").OK().Says("+fork", "+made", f.Path).Omits("user\n").Omits("rebuilt")
		r.Ctl("fork", "drop", "f").Refused(spec.UnacceptedWork)
		const merged = "grep -hx -e fork -e user -e again a.txt; cat made.txt build/out; git log --format=%s -1; git log --format=%s -1 realm/f"
		r.Ctl("fork", "accept", "f").OK().Says("undo --step")
		r.Host(merged).Prints("fork\nuser\nmade\nbuilt\nfirst\ntwo\n")
		r.Ctl("undo").OK()
		r.Host("grep -x -e fork -e user a.txt; test ! -e made.txt && ! git rev-parse -q --verify realm/f").OK().Prints("user\n")
		r.Ctl("fork", "drop", "f").Refused(spec.UnacceptedWork)
		r.Ctl("fork", "accept", "f").OK()
		inFork(r, "f", "echo again >>a.txt; git commit -qam three").OK()
		r.Ctl("fork", "accept", "f", "build", "a.txt").OK()
		r.Host(merged).Prints("fork\nuser\nagain\nmade\nrebuilt\nfirst\nthree\n")
		r.Ctl("fork", "drop", "f").OK()
		r.Host(`git fsck --no-dangling && cd "$1" && find forks home checkpoints -mindepth 1 -maxdepth 1 ! -name "$2*"`, r.State, r.Target().Key()).OK().Prints("")
		r.Ctl("ps").Omits("fork")
	})
}

func TestAcceptOfAConflictChangesNothing(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		// It needs no git.
		r.Host("seq 30 >a.txt").OK()
		newFork(r, "f")
		inFork(r, "f", "sed -i s/^2$/fork/ a.txt; echo made >made.txt").OK()
		r.Host("sed -i s/^2$/user/ a.txt").OK()
		before := r.Host(treeState).Stdout
		r.Ctl("fork", "list").OK().Says("a.txt")
		r.Ctl("fork", "accept", "f").Refused(spec.MergeConflict).Says("conflict: a.txt", "--markers")
		r.Ctl("fork", "accept", "--dry-run", "f").Exits(1).Refused(spec.MergeConflict).Says("conflict: a.txt")
		r.Host(treeState).Prints(before)
		r.Ctl("fork", "accept", "--markers", "f").Exits(1).Refused(spec.MergeConflict).Says("undo --step")
		r.Host("cat a.txt made.txt").Says("<<<<<<<", "user\n=======\nfork", "made")
	})
}

func TestAcceptThatFailsPartWaySaysWhatCame(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host("echo 1 >a.txt; mkdir ro; echo 1 >ro/f").OK()
		newFork(r, "f")
		inFork(r, "f", "echo 2 | tee a.txt >ro/f").OK()
		if r.Host("chmod 555 ro").OK(); r.IsRoot() {
			// No mode stops root.
			r.Ctl("fork", "accept", "f").OK()
			return
		}
		failed := r.Ctl("fork", "accept", "f").Refused(spec.IOFailed).Says("part way", "undo --step")
		if !strings.Contains(failed.Stdout, "a.txt") || strings.Contains(failed.Stdout, "ro/f") {
			r.T.Errorf("it lists as done:\n%s", failed.Stdout)
		}
		r.Ctl("undo").OK()
		r.Host("cat a.txt; chmod 755 ro").Prints("1\n")
		r.Ctl("fork", "accept", "f").OK()
		r.Host("cat a.txt ro/f").Prints("2\n2\n")
	})
}

func TestForkCommandsAgreeOnTheirWords(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		const name, conflicts, leftOut = `"name":"f"`, `"conflicts":[]`, `"leftOut":[]`
		r.Ctl("fork", "new", "f", "--json").OK().Says(name, conflicts, leftOut).Omits("bytes")
		r.Ctl("fork", "list", "--json").OK().Says(name, conflicts, leftOut, `"bytes"`, `"state":"unbound"`)
		r.Ctl("fork", "list").OK().Says("unbound")
		r.Ctl("fork", "accept", "f", "--json").OK().Says(conflicts, leftOut)
		r.Ctl("fork", "drop", "f", "--json").OK().Says(name)
	})
}

func TestAcceptKeepsToThePathRules(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(forkProject).OK()
		f := newFork(r, "f")
		// Put there from the host, as a session's own guard would refuse them.
		r.Host(`cd "$1"; echo planted >.envrc; echo KEY=2 >.env.local; ln -s /etc/passwd CLAUDE.md; echo fine >fine.txt`, f.Path).OK()
		r.Ctl("fork", "accept", "f", ".envrc").Refused(spec.ProtectedPathDenied)
		r.Ctl("fork", "accept", "f").OK().Says("left in the fork: .envrc")
		r.Host("cat fine.txt; ls -d .envrc .env.local CLAUDE.md; true").Prints("fine\n")
		r.Ctl("fork", "drop", "f").Refused(spec.UnacceptedWork).Says(f.Path).Omits("fork accept")
		r.Host(`cd "$1"; git add .envrc; git commit -qm planted`, f.Path).OK()
		r.Ctl("fork", "accept", "f").Refused(spec.ProtectedPathDenied).Says("--no-commits")
		r.Host("git branch").Omits("realm")
	})
}

func TestForkHasItsOwnHistoryAndHintsNameIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside("echo real >real.txt").OK()
		newFork(r, "f")
		inFork(r, "f", "echo x >x.txt; curl -s http://a.example.com").Says("hint: the user can allow it by running, outside the sandbox: realmctl --fork f allow a.example.com:80").
			Omits("realmctl allow")
		r.Ctl("undo", "--fork", "f", "--step", "99").Says("realmctl --fork f history")
		mcp := startMCPWire(r, r.Command("realmctl", "mcp", "--fork", "f"))
		mcp.call("write", mcpArgs{"path": r.Workspace + "/y.txt", "content": "y"})
		mcp.call("undo", mcpArgs{"step": 99}).says("--fork f")
		r.Ctl("history", "--fork", "f").OK().Says("x.txt", "y.txt").Omits("real.txt")
		r.Ctl("undo", "--fork", "f").OK()
		r.Ctl("list", "--fork", "f").OK().Says("real.txt", "x.txt").Omits("y.txt")
		r.Host("ls").Prints("real.txt\n")
		for _, verb := range []string{"status", "audit", "diff", "checkpoint", "quarantine", "why x.txt", "read x.txt", "search --pattern x", "allow", "reload", "doctor", "down", "run true", "up"} {
			r.Ctl(append([]string{"--fork", "f"}, strings.Fields(verb)...)...).OK()
		}
	})
}

func TestDependenciesWorkInAFork(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Write("dep/package.json", `{"name":"dep","version":"1.0.0","bin":{"dep":"cli.js"}}`)
		r.Write("dep/cli.js", "#!/usr/bin/env node\nconsole.log('from npm')\n")
		r.Write("package.json", `{"name":"app","version":"1.0.0"}`)
		const npm = "npm --offline --no-audit --no-fund --no-update-notifier --silent "
		r.Host(`git init -q; printf 'node_modules\n.venv\n' >.gitignore; ` + npm + `pack ./dep && ` + npm + `install dep-1.0.0.tgz && python3 -m venv .venv &&
			echo 'print("from pip")' >$(echo .venv/lib/*/site-packages)/dep.py`).OK()
		newFork(r, "f")
		before := r.Host(treeState).Stdout
		inFork(r, "f", ". .venv/bin/activate; node_modules/.bin/dep; python -c 'import dep'; pip --version").OK().Says("from npm", "from pip", r.Workspace+"/.venv")
		inFork(r, "f", "rm -rf node_modules && "+npm+"ci && node_modules/.bin/dep").Prints("from npm\n")
		r.Host(treeState).Prints(before)
		r.Ctl("fork", "drop", "f").OK()
	})
}

func TestPruneNamesWhatHasLostItsWorkspace(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		f := newFork(r, "f")
		r.Dir = r.Home
		r.Ctl("prune").OK().Omits("is gone")
		r.Host("rm -r project").OK()
		r.Ctl("prune").OK().Says("its fork f is kept in "+f.Path, "the policy still names it")
		r.Ctl("fork", "drop", "f", "--workspace", r.Workspace).Refused(spec.UnacceptedWork)
		r.Ctl("fork", "drop", "--force", "f", "--workspace", r.Workspace).OK()
		r.Host(`test ! -e "$1"`, f.Path).OK()
	})
}
