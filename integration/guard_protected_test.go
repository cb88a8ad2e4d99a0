package integration

import (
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

// protectedWorkspace has each kind of protected file. It returns the policy
// that it needs, and the files that no command may change in any way.
func protectedWorkspace(r *rig.Rig) (policy map[string]any, paths []string) {
	r.T.Helper()
	paths = []string{".mcp.json", ".vscode/tasks.json", ".claude/settings.json", "scripts/hook", "scripts/envrc", ".husky/pre-commit", "shared.gitconfig",
		"deploy/run.sh", "mise.toml", ".zed/tasks.json", ".devcontainer/devcontainer.json", "lefthook.yml", ".pre-commit-config.yaml"}
	for _, path := range append(paths, ".claude/notes.md", ".husky/_/h") {
		r.Write(path, "# the user's\n")
	}
	r.Host(`set -e; git init -q; git init -q ../lib; git -C ../lib commit -q --allow-empty -m one; git init -q vendor/nested; git init -q --bare store
		git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm one; git worktree add -q tree
		ln -s ../../scripts/hook .git/hooks/pre-push; ln -s scripts/envrc .envrc; touch store/hooks/update
		git config core.hooksPath .husky/_; git config include.path ../shared.gitconfig; git -C vendor/nested config core.hooksPath later/hooks
		mkdir bin; cp "$(command -v realmctl)" "$(command -v realm-shim)" bin`).OK()
	policy = map[string]any{"protect": []string{"deploy/*.sh"}, "protectAllow": []string{".claude/notes.md"}}
	return policy, append(paths, "store/hooks/update", "bin/realmctl", "bin/realm-shim")
}

func TestProtectedPathsCannotBeChanged(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		policy, paths := protectedWorkspace(r)
		r.SetPolicy(policy)
		r.Host("bin/realmctl up").OK()
		protectedInside(r, paths...)
		r.Inside(`for d in .git .git/hooks .vscode .claude .envrc .husky scripts deploy store bin; do mv $d $d.x 2>/dev/null && echo $d; done; true`).Prints("")
		r.Inside("echo more >>.claude/notes.md && touch deploy/other scripts/other && mkdir -p .claude/worktrees/a && touch .claude/worktrees/a/f").OK().Omits("notice")
		for _, path := range []string{"scripts/hook", ".husky/post-merge", "store/config", "bin/realm-shim", "vendor/nested/later/hooks/pre-commit"} {
			r.Feed("x", "write", path).Refused(spec.ProtectedPathDenied)
		}
		for _, script := range []string{
			"touch .git/hooks/post-commit", "touch .claude/hooks.json", "touch deploy/new.sh", "touch bin/realm-init", "mkdir -p vendor/nested/later/hooks", "mkdir .omp",
			"mkdir -p new/mise; ln -s new .config", "mkdir c; touch c/settings.json; mv c .cursor", "touch f; ln f .tool-versions", "mkfifo mise.local.toml",
		} {
			r.Denied("rm -rf new c f; " + script)
		}
		r.Ctl("quarantine").Prints("nothing is in quarantine")
	})
}

func TestRulesThatAreHostPaths(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, path := range []string{"a", "b", "c", "d", "e", "sub/e"} {
			r.Write(path, guardSecret)
		}
		r.SetPolicy(map[string]any{"credentialDeny": []string{r.Path("a"), "~/project/b", "~/elsewhere/f"}, "protect": []string{r.Path("c"), "~/project/d", "/e"}})
		hiddenInside(r, "a", "b")
		protectedInside(r, "c", "d", "e")
		r.Inside("echo >>sub/e").OK()
		r.Ctl("policy", "check").OK().Says("warning", "~/elsewhere/f")
	})
}

func TestInstructionFilesLeadToNoSecret(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(".env", guardSecret)
		r.Write(r.Home+"/notes", guardSecret)
		r.Write("docs/style.md", "tabs\n")
		r.Inside("echo 'See @docs/style.md, or write to a@example.com. Import from @/lib/x.' >CLAUDE.md && ln -s CLAUDE.md AGENTS.md && echo more >>docs/style.md").OK().Omits("notice")
		const state = "find . -type l -printf '%p %l\n'; cat CLAUDE.md docs/*; ls -R"
		before := r.Host(state).OK().Stdout
		for _, script := range []string{
			"ln -s .env GEMINI.md", "ln -s ../notes docs/AGENTS.md.new; mv docs/AGENTS.md.new GEMINI.md; rm docs/*.new", "echo @.env >>CLAUDE.md", "echo @~/notes >GEMINI.md",
			"echo @../.env >>docs/style.md", "ln -sf ../.env docs/style.md", "echo @../../notes >/tmp/n; cp /tmp/n docs/CLAUDE.md",
		} {
			r.Inside(script).Says("notice", "an agent on the host")
			r.Host(state).Prints(before)
		}
		r.Feed("@.env\n", "write", "GEMINI.md").Refused(spec.ProtectedPathDenied)
		r.Feed("@docs/style.md\n", "write", "GEMINI.md").OK()
	})
}

func TestAChangeReachesNoOtherNameOfAFile(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write(".envrc", "mine\n")
		r.Write("a", "one\n")
		r.Host(`set -e; mkdir -p ../store node_modules/p; echo stored >../store/small; head -c 3000000 /dev/zero >../store/large; cp ../store/small ../store/mode
			ln ../store/* node_modules/p; ln ../store/small outside; ln .envrc alias; ln a b`).OK()
		const state = "cksum .envrc ../store/*; stat -c %a ../store/*"
		before := r.Host(state).OK().Stdout
		r.Inside("set -e; for f in node_modules/p/small node_modules/p/large outside alias a; do echo two >>$f; done; chmod 700 node_modules/p/mode").OK()
		r.Host(state).Prints(before)
		r.Host("cat node_modules/p/small alias b; wc -c <node_modules/p/large").Prints("stored\ntwo\nmine\ntwo\none\ntwo\n3000004")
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
		paths := map[string]string{"api/.env": ".env", "notes[1].secret": "*.secret", ".vscode/settings.json": ".vscode", "hooks/pre-push": "core.hooksPath"}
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
