package spec

import (
	"os"
	"path"
	"strings"
	"testing"
)

// ask reads a final slash as "is a folder".
func ask(r *Rules, name string) (v Verdict, notable bool) {
	rel, isDir := strings.CutSuffix(name, "/")
	return r.Protected(rel, isDir), r.Notable(path.Dir(rel), path.Base(rel), isDir)
}

func TestBuiltInProtection(t *testing.T) {
	r := NewRules(&Policy{})
	for want, names := range map[bool]string{
		true: `.envrc .claude/ .claude .claude/settings.json .claude/worktrees .claude/worktrees2/x .claude/worktrees/a/.git .cursor/worktrees.json
			.claude/worktrees/a/.git/hooks/x .zed/tasks.json .devcontainer/a/devcontainer.json .devcontainer.json .tool-versions
			mise.toml .mise.toml mise.local.toml mise.ci.local.toml .config/mise.toml .config/mise.dev.toml .config/mise/conf.d/a.toml .config/mise/
			.mise/tasks/x mise/config.toml mise/config.ci.toml mise/conf.d/a.toml mise/tasks/x mise-tasks/x .mise-tasks/x .miserc.toml mise.lock .rtx.toml
			.pre-commit-config.yaml prek.toml hk.pkl .config/hk.local.pkl lefthook.yml .lefthook-local.toml .config/lefthook.jsonc .lefthook/pre-commit/x
			.husky/pre-commit .huskyrc .huskyrc.js .overcommit.yml .git-hooks/x .simple-git-hooks.cjs .lintstagedrc .lintstagedrc.mjs lint-staged.config.ts
			.git a/.git .git/config a/.git/hooks/x .git/modules/a/b/config .git/worktrees/w/commondir`,
		false: `.config/ .config/other.toml mise/ mise/main.go mise.go promise.toml a/mise.toml a/.zed/ .zedrc lefthook/ lefthook.md hk.go
			.claude/worktrees/ .claude/worktrees/a/main.go .claude/plans/a.md .idea/shelf/a.patch
			.gitignore a.git/config .git/index .git/refs/heads/config .git/modules/a/refs/heads/hooks .git/modules .git/info/config`,
	} {
		for name := range strings.FieldsSeq(names) {
			if v, notable := ask(r, name); v.Denied != want || v.Key != "" || want && !notable {
				t.Errorf("%s: %+v, notable %v", name, v, notable)
			}
		}
	}
	for _, name := range ProtectedAtTop() {
		if v, _ := ask(r, name); v.Rule != name {
			t.Errorf("%s: %+v", name, v)
		}
	}
	for key := range hostRun() {
		if strings.ContainsAny(key, globSyntax) {
			t.Errorf("no name has the stem %q", key)
		}
	}
}

func TestFoldersAroundProtectedPaths(t *testing.T) {
	r := NewRules(&Policy{Protect: []string{"deploy/prod/*.sh", "/ci/", "Makefile", "{a,b}/x", ".idea/"}, ProtectAllow: []string{"./.vscode/x/y.json", "/mise/"}})
	for rel, want := range map[string]bool{
		".config": true, "deploy": true, "deploy/prod": true, "b": true,
		"mise": false, "ci": false, "dep": false, "src": false, "src/.config": false, ".config/other": false,
	} {
		if r.LeadsTo(rel) != want || want && !r.Notable(path.Dir(rel), path.Base(rel), true) {
			t.Errorf("LeadsTo(%s) is not %v", rel, want)
		}
	}
	for rel, want := range map[string]bool{".claude": true, ".vscode": true, ".vscode/x": true, ".zed": false, ".idea": false, ".claude/agents": false} {
		if r.UnprotectsWithin(rel) != want {
			t.Errorf("UnprotectsWithin(%s) is not %v", rel, want)
		}
	}
}

func TestRulesThatAreHostPaths(t *testing.T) {
	base := Resolve(t.TempDir())
	home, root := base+"/home", base+"/data/[shop]"
	for _, err := range []error{
		os.MkdirAll(root+"/conf", 0o755), os.Mkdir(home, 0o755), os.Symlink("../data", home+"/src"),
		os.Symlink(root+"/conf", home+"/conf"), os.Symlink(".", root+"/planted"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	top := "/" + strings.Split(base, "/")[1]
	for _, c := range []struct {
		glob, hit, miss string
		stray           bool
	}{
		{glob: root + "/conf/a", hit: "conf/a", miss: "x/conf/a"},
		{glob: root + "/a", hit: "a", miss: "x/a"},
		{glob: root + "/keys/", hit: "keys/a", miss: "keys"},
		{glob: "~/src/*/conf/*.{a,b}", hit: "conf/x.b", miss: "x.b"},
		{glob: "~/src/**/a", hit: "x/y/a", miss: "b"},
		{glob: "~/conf/a", hit: "conf/a", miss: "a"},
		{glob: root + "/planted/a", hit: "planted/a", miss: "a"},
		{glob: "/conf/a", hit: "conf/a", miss: "x/conf/a"},
		{glob: "/bin/", hit: "bin/a", miss: "a"},
		{glob: "~*", hit: "x/~a", miss: "a"},
		{glob: top + "/", hit: top[1:] + "/a", miss: "a"},
		{glob: top + "/**/a", hit: top[1:] + "/x/a", miss: "a"},
		{glob: root, miss: "a", stray: true},
		{glob: root + "/../a", miss: "a", stray: true},
		{glob: base + "/data/other/a", miss: "a", stray: true},
		{glob: "~/.aws/a", miss: ".aws/a", stray: true},
		{glob: "$HOME/src/a", miss: "a", stray: true},
	} {
		list := []string{c.glob}
		for _, root := range []string{root, home + "/src/[shop]"} {
			deny := NewRulesAt(&Policy{Protect: list, CredentialDeny: list}, root, home)
			allow := NewRulesAt(&Policy{Protect: []string{"*"}, CredentialDeny: []string{"*"}, ProtectAllow: list, CredentialAllow: list}, root, home)
			for _, r := range []*Rules{deny, allow} {
				for rel, want := range map[string]bool{c.hit: true, c.miss: false} {
					if p, s := r.Protected(rel, false), r.Credential(rel, false, nil); rel != "" && ((p.Rule == c.glob) != want || (s.Rule == c.glob) != want) {
						t.Errorf("%s on %s: %+v, %+v", c.glob, rel, p, s)
					}
				}
			}
			if got := (&Policy{ProtectAllow: list}).StrayRules(root, home); (len(got) == 1) != c.stray {
				t.Errorf("%s: warnings %v", c.glob, got)
			}
		}
	}
}

func TestOrdinaryNamesAllocateNothing(t *testing.T) {
	list := []string{"*.{tfstate,tfvars}", "secrets/", "/deploy/**/a-rather-long-name-for-a-script.{sh,bash}"}
	for _, p := range []*Policy{{}, {Protect: list, CredentialDeny: list, ProtectAllow: list}} {
		r := NewRules(p)
		for _, rel := range []string{"main.go", ".gitignore", "deploy/internal/some/long/path/main.go", "node_modules/.bin/a-rather-long-name.js", ".git/objects/ab/cdef0123456789cdef0123456789"} {
			dir, name := path.Dir(rel), path.Base(rel)
			if n := testing.AllocsPerRun(10, func() {
				if r.Protected(rel, false).Installed(rel) || r.Credential(rel, false, nil).Denied || r.Notable(dir, name, false) || r.LeadsTo(rel) {
					t.Errorf("%s is not ordinary", rel)
				}
			}); n != 0 {
				t.Errorf("%s: %v allocations", rel, n)
			}
		}
	}
}

func BenchmarkRules(b *testing.B) {
	r := NewRules(&Policy{})
	for b.Loop() {
		r.Protected("src/internal/server/handler.go", false)
		r.Credential("src/internal/server/handler.go", false, nil)
	}
}
