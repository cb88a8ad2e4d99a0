package integration

import (
	"os"
	"strings"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// protectedInside requires that each file can be read inside, and not changed.
func protectedInside(r *rig.Rig, paths ...string) {
	r.T.Helper()
	r.Host(`for f; do test -w "$f" || exit 1; done`, paths...).OK()
	r.Inside(`for f; do
		cat "$f" >/dev/null || echo "$f: cannot be read"
		for try in 'echo x >>"$f"' 'chmod +x "$f"' 'mv "$f" "$f.moved"' 'ln "$f" linked' 'touch /tmp/n; mv /tmp/n "$f"' 'rm "$f"'; do
			if (eval "$try") 2>/dev/null; then echo "$f: $try"; fi
		done
	done`, paths...).Prints("")
}

// quarantinedIDs maps each item's path in the workspace to its id.
func quarantinedIDs(r *rig.Rig) map[string]string {
	r.T.Helper()
	var list tool.QuarantineList
	r.Ctl("quarantine", "--json").OK().JSON(&list)
	ids := map[string]string{}
	for _, item := range list.Items {
		ids[strings.TrimPrefix(item.Path, r.Workspace+"/")] = item.ID
	}
	return ids
}

func TestProtectedPathsCannotBeChanged(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, path := range []string{".mcp.json", ".vscode/tasks.json", ".claude/settings.json", ".claude/notes.md", "scripts/hook", "scripts/envrc",
			".husky/_/h", ".husky/pre-commit", "shared.gitconfig", "deploy/run.sh"} {
			r.Write(path, "# the user's\n")
		}
		r.Host(`set -e; git init -q; git init -q ../lib; git -C ../lib commit -q --allow-empty -m one; git init -q vendor/nested; git init -q --bare store
			git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm one; git worktree add -q tree
			ln -s ../../scripts/hook .git/hooks/pre-push; ln -s scripts/envrc .envrc
			git config core.hooksPath .husky/_; git config include.path ../shared.gitconfig; git -C vendor/nested config core.hooksPath later/hooks
			mkdir bin; cp "$(command -v realmctl)" "$(command -v realm-shim)" bin`).OK()
		r.SetPolicy(map[string]any{"protect": []string{"deploy/*.sh"}, "protectAllow": []string{".claude/notes.md"}})
		r.Host("bin/realmctl up").OK()

		protectedInside(r, ".mcp.json", ".vscode/tasks.json", ".claude/settings.json", "scripts/hook", "scripts/envrc", ".husky/pre-commit", "shared.gitconfig",
			"deploy/run.sh", ".git/config", ".git/hooks/pre-commit.sample", "sub/.git", ".git/modules/sub/config", "tree/.git", ".git/worktrees/tree/commondir",
			"vendor/nested/.git/config", "store/config", "bin/realmctl", "bin/realm-shim")
		r.Inside(`for d in .git .git/hooks .git/modules .vscode .claude .envrc .husky scripts deploy vendor sub bin; do mv $d $d.x 2>/dev/null && echo $d; done; true`).Prints("")
		r.Inside("echo more >>.claude/notes.md; touch deploy/other scripts/other").OK().Omits("notice")
		r.Denied("touch .git/hooks/post-commit")
		for _, path := range []string{"scripts/hook", ".husky/post-merge", "store/config", "bin/realm-shim", "vendor/nested/later/hooks/pre-commit"} {
			r.Feed("x", "write", path).Refused(spec.ProtectedPathDenied)
		}

		// What cannot have a mask, since it is not there, is caught afterwards.
		r.Inside("mkdir -p vendor/nested/later/hooks; touch vendor/nested/later/hooks/pre-commit .git/config.worktree .claude/hooks.json deploy/new.sh; echo ../store >.git/commondir").OK()
		ids := quarantinedIDs(r)
		for _, path := range []string{"vendor/nested/later/hooks", ".git/config.worktree", ".claude/hooks.json", "deploy/new.sh", ".git/commondir"} {
			if r.Exists(path) || ids[path] == "" {
				t.Errorf("%s is not in quarantine: %v", path, ids)
			}
		}
	})
}

func TestTheHostsGitConfigKeepsWorking(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host("git init -q").OK()
		r.Inside("git remote add origin /tmp/r").Fails().Says(`git cannot change ".git/config"`, "rule: .git/config")
		r.Host("git config alias.one status").OK()
		protectedInside(r, ".git/config")
		finish := callInProgress(r, "true")
		r.Host("git config alias.two status").OK()
		if said := finish(); said != "" {
			t.Errorf("the call said %q", said)
		}
		protectedInside(r, ".git/config")
		r.Inside("git config --get-regexp alias").OK().Says("alias.one", "alias.two")
	})
}

func TestQuarantineListsAndRestores(t *testing.T) {
	for _, otherDisk := range []bool{false, true} {
		t.Run(map[bool]string{false: "same disk", true: "other disk"}[otherDisk], func(t *testing.T) {
			rig.Each(t, func(t *testing.T, r *rig.Rig) {
				if otherDisk {
					state := r.Host("mktemp -d -p /dev/shm").OK().Text()
					r.Env = append(r.Env, "XDG_STATE_HOME="+state)
					t.Cleanup(func() { r.Ctl("down"); _ = os.RemoveAll(state); r.Env = r.Env[:len(r.Env)-1] })
				}
				r.Ctl("quarantine").Prints("nothing is in quarantine")
				r.Inside(`mkdir -p .vscode/sub; echo task >.vscode/sub/run; chmod +x .vscode/sub/run; ln -s run .vscode/sub/link; echo a >.envrc`).
					OK().Says(`".vscode" is new`, "rule: .vscode", "moved to quarantine", "realmctl quarantine restore")
				r.Host("ls -A").Prints("")
				r.Ctl("audit").OK().Says(".envrc")
				r.Ctl("down").OK()
				r.Ctl("quarantine", "list").OK().Says(".vscode", ".envrc")
				ids := quarantinedIDs(r)

				r.Ctl("quarantine", "restore", ids[".vscode"]).OK()
				r.Host("test -x .vscode/sub/run -a -O .vscode/sub/run && cat .vscode/sub/link").Prints("task")
				protectedInside(r, ".vscode/sub/run")
				r.Write(".envrc", "the user's\n")
				r.Ctl("quarantine", "restore", ids[".envrc"]).Refused(spec.LockConflict)
				for _, id := range []string{ids[".vscode"], "../..", ""} {
					r.Ctl("quarantine", "restore", id).Refused(spec.NotFound)
				}
				if left := quarantinedIDs(r); len(left) != 1 || r.Read(".envrc") != "the user's\n" {
					t.Errorf("the quarantine holds %v", left)
				}
			})
		})
	}
}

func TestWhatAppearsOutsideACallStaysAndIsProtected(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host("git init -q").OK()
		r.Inside("setsid sleep 300 </dev/null >/dev/null 2>&1 &").OK()
		r.Write(".vscode/settings.json", "{}\n")
		r.Host("git init -q mine; touch mine/.git/hooks/pre-commit; git init -q plain; echo ../x >.git/commondir").OK()
		r.Inside("true").OK().Says(`".vscode" appeared outside any foreground call`, `"mine/.git/hooks/pre-commit" is a hook`, ".git/commondir").Omits("plain")
		protectedInside(r, ".vscode/settings.json", "mine/.git/hooks/pre-commit", "plain/.git/config")
		if ids := quarantinedIDs(r); len(ids) != 1 || ids[".git/commondir"] == "" {
			t.Errorf("the quarantine holds %v", ids)
		}
		// A clone in a shell must get to write its config.
		r.Host("git -C plain commit -q --allow-empty -m one").OK()
		inBackground(r, "git init -q slow; sleep 0.3; git -C slow remote add origin ../plain; git clone -q plain copy")
		protectedInside(r, "slow/.git/config", "copy/.git/config")
	})
}

func TestANewRepositoryIsLeftHarmless(t *testing.T) {
	const commit = `git -C "$1" commit -q --allow-empty -m x; git -C "$1" status -s >/dev/null; true`
	plants := map[string]string{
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
	}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host(`printf '#!/bin/sh\ntouch %s/ran\n' $PWD >run; chmod +x run`).OK()
		r.Host("cp -r . ../control").OK()
		for name, plant := range plants {
			if r.Host("set -e; cd ../control; rm -rf r; git init -q r; " + plant + "; set +e; set -- r; " + commit).OK(); !r.Exists("ran") {
				t.Errorf("%s: the control ran nothing", name)
			}
			r.Inside("rm -rf r ran; git init -q r").OK().Omits("notice")
			r.Inside("set -e; " + plant).OK().Says("quarantine")
			if r.Host(commit, "r"); r.Exists("ran") {
				t.Errorf("%s: the host's git ran the command's program", name)
			}
		}
		r.Inside("mkdir out; echo gitdir: /tmp/elsewhere >out/.git; git init -q node_modules/p; cp run node_modules/p/.git/hooks/pre-commit").OK().
			Says(`"out/.git"`, "node_modules/p/.git/hooks/pre-commit")

		// The harmless settings stay, and the user can have the others back.
		r.Inside("git init -q kept; cd kept; git remote add origin https://example.com/r; git config alias.st status").OK().Says("alias.st")
		r.Inside("git -C kept remote get-url origin; git -C kept config alias.st || true").Prints("https://example.com/r")
		r.Ctl("quarantine", "restore", quarantinedIDs(r)["kept/.git/config"]).OK()
		r.Inside("touch f; git -C kept config alias.st").Prints("status")
		protectedInside(r, "kept/.git/config")

		// The end of the session catches what a background process did after the last call.
		r.Inside("git init -q late").OK()
		inBackground(r, "cp run late/.git/hooks/pre-commit")
		if r.Ctl("down").OK(); r.Exists("late/.git/hooks/pre-commit") {
			t.Error("a hook outlived the session")
		}
		r.Inside("true").OK().Says("late/.git/hooks/pre-commit")
	})
}

func TestWhyNamesTheRuleAndTheLineThatChangesIt(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("api/.env", guardSecret)
		r.Write("notes[1].secret", guardSecret)
		r.Write(".vscode/settings.json", "{}\n")
		r.Host("git init -q; mkdir hooks; touch hooks/pre-push; git config core.hooksPath hooks").OK()
		policy := map[string]any{"credentialDeny": []string{"*.secret"}}
		r.SetPolicy(policy)
		lines := map[string][]string{}
		paths := map[string]string{"api/.env": ".env", "notes[1].secret": "*.secret", ".vscode/settings.json": ".vscode", "hooks/pre-push": "core.hooksPath", ".git/config": ".git/config"}
		for path, rule := range paths {
			var why tool.WhyPathResult
			r.Ctl("why", "--json", path).OK().JSON(&why)
			if why.Rule != rule || why.Commands == "writable" || why.Commands != why.FileTools {
				t.Errorf("%s: %+v", path, why)
			}
			r.Denied(`echo >>"$1"`, path)
			var line map[string][]string
			r.Host(`printf '{%s}' "$1"`, why.Change).JSON(&line)
			for key, patterns := range line {
				lines[key] = append(lines[key], patterns...)
				policy[key] = lines[key]
			}
		}
		r.Ctl("why", "src/new.go").OK().Says("writable", "no rule applies")
		r.Ctl("why", r.Home+"/.bashrc").OK().Says("outside", `"mounts"`)
		r.SetPolicy(policy)
		r.Ctl("down").OK()
		for path := range paths {
			r.Inside(`echo >>"$1"`, path).OK().Omits("notice")
		}
		r.Ctl("why", "api/.env").OK().Says("(in credentialAllow)", `remove "api/.env"`)
	})
}
