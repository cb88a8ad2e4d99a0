package rule

import (
	"slices"
	"strings"
	"testing"

	"realm/spec"
	"realm/spec/change"
)

// The outcomes of a row, other than the rule that refuses it.
const (
	allowed = ""
	staged  = "staged"
)

// rows maps a change to its outcome. A change is written as in a shell: "touch P",
// "write P TEXT", "mkdir P", "mkfifo P", "rm P", "chmod P", "mv A B", "swap A B",
// "ln A B" or "symlink TARGET P". With "tool " before it, a file tool asks.
type rows map[string]string

func parse(w World, line string) Change {
	line, tool := strings.CutPrefix(line, "tool ")
	words := append(strings.SplitN(line, " ", 3), "")
	c := Change{Tool: tool, Path: absolute(words[1]), Op: map[string]change.Op{
		"touch": change.Create, "write": change.Create, "mkdir": change.Mkdir, "mkfifo": change.Mknod, "rm": change.Remove,
		"chmod": change.Chmod, "mv": change.Rename, "swap": change.Exchange, "ln": change.Link, "symlink": change.Symlink,
	}[words[0]]}
	switch words[0] {
	case "write":
		c.Content, c.Known = []byte(words[2]), true
	case "symlink":
		c.Target, c.Path = words[1], absolute(words[2])
	case "mv", "swap", "ln":
		c.From, c.Path = c.Path, absolute(words[2])
	}
	if c.Kind = w.Kind(c.Path); c.Op == change.Create && c.Kind != Absent {
		c.Op = change.Write
	}
	return c
}

func (table rows) check(t *testing.T, w World) {
	t.Helper()
	for line, want := range table {
		v, got := Decide(w, parse(w, line)), allowed
		if v.Refusal != nil {
			got = v.Refusal.Rule
		} else if v.Stage {
			got = staged
		}
		if got != want {
			t.Errorf("%q: got %q, want %q (%+v)", line, got, want, v.Refusal)
		}
	}
}

func TestProtectedNames(t *testing.T) {
	w := newFake(files{
		"a": "", "src/main.go": "", ".envrc": "", ".vscode/tasks.json": "", ".claude/notes.md": "", "deploy/run.sh": "",
		"plain/x": "", "dots/mise.toml": "", "scripts/env": "", "mise.toml": "-> scripts/env",
	}, spec.Policy{Protect: []string{"deploy/*.sh"}, ProtectAllow: []string{".claude/notes.md"}}, nil)
	viaLink := linkRule("mise.toml")
	rows{
		"touch a": allowed, "touch b": allowed, "rm a": allowed, "mv src lib": allowed, "symlink /etc/passwd l": allowed, "touch src/.envrc": allowed,
		"touch /tmp/.envrc": allowed,

		"touch .envrc": ".envrc", "write .envrc x": ".envrc", "rm .envrc": ".envrc", "chmod .envrc": ".envrc", "mv .envrc b": ".envrc",
		"mv a .envrc": ".envrc", "swap a .envrc": ".envrc", "swap .envrc a": ".envrc", "ln .envrc b": ".envrc", "tool write .envrc x": ".envrc",
		"touch .mcp.json": ".mcp.json", "ln a .mcp.json": ".mcp.json", "symlink a .mcp.json": ".mcp.json", "mkfifo .mcp.json": ".mcp.json",
		"mkdir .zed": ".zed", "mv plain .zed": ".zed", "tool write .zed/tasks.json x": ".zed",
		"touch .vscode/new": ".vscode", "mv .vscode v": ".vscode", "mv .vscode/tasks.json t": ".vscode",

		// A folder is judged by what it holds, and a link by what it could lead to.
		"mv plain .config": allowed, "mv dots .config": ".config/mise.toml", "mv deploy d": "deploy/*.sh",
		"symlink dots .config": "a link in place of a folder that holds protected paths",
		"touch scripts/env":    viaLink, "mv scripts s": viaLink, "touch scripts/other": allowed,

		"touch deploy/new.sh": "deploy/*.sh", "touch deploy/notes": allowed, "touch .claude/notes.md": allowed, "touch .claude/settings.json": ".claude",
		"mkdir .claude/worktrees": allowed, "mkdir .cursor": allowed, "symlink /tmp .claude/worktrees": ".claude", "touch .claude/worktrees/a/b": allowed,
	}.check(t, w)
}

func TestCredentials(t *testing.T) {
	w := newFake(files{
		"a": "", ".env": "", "app/.env": "", "ops/.aws/credentials": "", "node_modules/p/.env": "", "key.pem": "PRIVATE KEY", "cert.pem": "",
	}, spec.Policy{}, nil)
	rows{
		"touch .env": ".env", "rm .env": ".env", "chmod .env": ".env", "mv .env b": ".env", "mv a .env": ".env", "ln .env b": ".env", "swap a .env": ".env",
		"mv key.pem b": "*.pem that holds a private key", "mv cert.pem b": allowed,
		"touch .env.local": allowed, "mv a .env.local": allowed, "rm node_modules/p/.env": allowed,
		// It may go along with its folder to wherever it would still be hidden.
		"mv app web": allowed, "mv ops infra": allowed, "mv app node_modules/app": ".env", "mv ops/.aws ops/x": ".aws/credentials",
	}.check(t, w)
	if v := Decide(w, parse(w, "mv a .env.local")); !slices.Equal(v.Notable, []string{root + "/.env.local"}) {
		t.Errorf("the guard would not note the command's own credential: %+v", v)
	}
}

func TestGitFolders(t *testing.T) {
	const usual = "[core]\nbare = false\n[alias]\nst = !git status\n"
	w := newFake(gitFolder(".git").with(gitFolder("clone/.git")).with(gitFolder("hooked/.git")).with(gitFolder("node_modules/p/.git")).with(files{
		".git/config": usual, ".git/hooks/pre-push": "", "hooked/.git/hooks/pre-push": "", "node_modules/p/.git/hooks/pre-push": "",
		"data": usual + "[remote \"o\"]\nurl = https://example.com/r\n", "program": usual + "[core]\npager = x\n", "less": "[core]\nbare = false\n", "broken": "[",
		".git/rebase-merge/git-rebase-todo": "pick a\nexec make\n",
		".git/worktrees/side/gitdir":        home + "/side/.git\n", home + "/side/.git": "",
		".git/worktrees/gone/gitdir": home + "/gone/.git\n",
		".git/worktrees/in/HEAD":     "", ".git/worktrees/in/commondir": "../..\n", "in/": "",
		"half/objects/": "", "half/refs/": "", "half/hooks/post-commit": "", "calm/objects/": "", "calm/refs/": "",
	}), spec.Policy{}, nil)
	const todo, link = ".git/rebase-merge/git-rebase-todo", "a link in a git folder"
	rows{
		"touch .git/index.lock": allowed, "touch .git/refs/heads/config": allowed, "touch .git/config.lock": allowed, "touch .git/hooks/a.sample": allowed,
		"touch .git/hooks/pre-commit": RuleHooks, "rm .git/hooks/pre-push": RuleHooks, "chmod .git/hooks/pre-push": RuleHooks, "symlink x clone/.git/hooks/a": RuleHooks,
		"mv .git g": RuleGit, "rm .git/config": ".git/config",

		"mv data .git/config": allowed, "mv program .git/config": ".git/config", "mv less .git/config": ".git/config", "mv broken .git/config": ".git/config",
		"ln program .git/config.worktree": ".git/config.worktree", "symlink ../data .git/config.worktree": ".git/config.worktree",
		"touch .git/config": staged, "tool write .git/config x": ".git/config",

		"touch " + todo: staged, "write " + todo + " exec make\n": allowed, "write " + todo + " exec make; sh\n": todo, "write " + todo + " x sh\n": todo, "rm " + todo: allowed,

		"rm .git/worktrees/side/gitdir": RuleWorktree, "touch .git/worktrees/side/HEAD.lock": allowed, "rm .git/worktrees/gone/gitdir": allowed,
		"write .git/worktrees/in/commondir ../..\n": allowed, "write .git/worktrees/in/commondir /tmp\n": RuleCommonDir, "touch .git/commondir": RuleCommonDir,
		"touch in/.git": staged, "write in/.git gitdir: ../.git/worktrees/in\n": allowed, "write in/.git gitdir: /tmp/g\n": RuleGit, "symlink ../clone/.git in/.git": RuleGit,

		"symlink /etc/passwd .git/refs/x": link, "symlink config .git/ORIG_HEAD": link, "symlink testing .git/tA1b2C3": allowed,

		// Any folder can become a git folder, or stop being one.
		"touch calm/HEAD": allowed, "touch half/HEAD": RuleHooks, "mv half other": allowed,
		"rm clone/.git/HEAD": allowed, "rm clone/.git/config": allowed, "mv clone c": allowed,
		"mv hooked h": RuleHooks, "rm node_modules/p/.git/hooks/pre-push": allowed, "mv node_modules/p node_modules/.old": allowed, "mv node_modules/p p": RuleHooks,
	}.check(t, w)
	if v := Decide(w, parse(w, "mv data .git/config")); !v.Alone || !slices.Equal(v.Vetted, []string{root + "/.git/config"}) {
		t.Errorf("a command could change the config after it is checked: %+v", v)
	}
}

func TestWhatGitsConfigNames(t *testing.T) {
	w := newFake(gitFolder(".git").with(files{
		".git/config":        "[filter \"a\"]\nclean = tools/clean %f\n[diff \"a\"]\ntextconv = python3 tools/text.py\n[include]\npath = ../shared\n",
		"shared":             "[core]\nfsmonitor = ./watch\n",
		home + "/.gitconfig": "[core]\nhooksPath = team\n",
		"tools/clean":        "", "tools/text.py": "", "tools/other": "", "new/team/pre-commit": "", "empty/": "",
	}), spec.Policy{}, nil)
	rows{
		"touch tools/clean": "filter.a.clean", "touch tools/text.py": "diff.a.textconv", "touch tools/other": allowed, "mv tools t": "filter.a.clean",
		"touch shared": "a file that git's config includes", "touch watch": "core.fsmonitor", "mkdir team": "core.hooksPath",
		"mkdir empty/.git": allowed, "mkdir new/.git": "core.hooksPath",
	}.check(t, w)
}

func TestACheckoutOfTheUsersCommits(t *testing.T) {
	checkout := gitFolder(".git").with(files{".vscode/settings.json": "one", ".vscode/untracked": "mine"})
	committed := map[string][]string{".vscode/settings.json": {"one", "two"}, ".idea": {""}, ".idea/misc.xml": {"one"}}
	rows{"touch .vscode/settings.json": ".vscode", "rm .vscode/settings.json": ".vscode", "mkdir .zed": ".zed"}.check(t, newFake(checkout, spec.Policy{}, committed))
	rows{
		"touch .vscode/settings.json": staged, "write .vscode/settings.json two": allowed, "write .vscode/settings.json three": ".vscode",
		"rm .vscode/settings.json": allowed, "rm .vscode/untracked": ".vscode", "touch .idea/misc.xml": staged, "touch .envrc": ".envrc",
		"tool write .vscode/settings.json two": ".vscode", "symlink x .idea/misc.xml": ".idea",
	}.check(t, newFake(checkout.with(files{".git/index.lock": ""}), spec.Policy{}, committed))
}

func TestInstructionFiles(t *testing.T) {
	w := newFake(files{
		".env": "", home + "/notes": "", "/etc/passwd": "", "CLAUDE.md": "@docs/style.md @~/notes @docs/later.md", "docs/style.md": "", "leaky": "@.env", "link": "-> .env",
	}, spec.Policy{}, nil)
	const refused = RuleInstructions
	rows{
		"touch AGENTS.md": staged, "touch docs/style.md": staged, "touch docs/other.md": allowed, "rm CLAUDE.md": allowed,
		"write AGENTS.md see @docs/style.md, a@example.com and @/lib/x": allowed, "write CLAUDE.md still @~/notes": allowed, "symlink docs/style.md AGENTS.md": allowed,

		"symlink .env AGENTS.md": refused, "symlink ../notes GEMINI.md": refused, "symlink /nowhere GEMINI.md": refused, "mv leaky AGENTS.md": refused,
		"write AGENTS.md @.env": refused, "write AGENTS.md *@.env*.": refused, "write AGENTS.md @.env.later": refused, "write AGENTS.md @link": refused,
		"write AGENTS.md @~/notes": refused, "write AGENTS.md @/etc/passwd": refused, "write AGENTS.md @leaky": refused, "tool write AGENTS.md @.env": refused,
		"write AGENTS.md @../../../not/yet.md": refused, "write docs/style.md @../.env": refused, "symlink ../.env docs/later.md": refused,
	}.check(t, w)
}

func TestWhatIsFoundWithoutTheGate(t *testing.T) {
	w := newFake(gitFolder("r/.git").with(gitFolder("s/.git")).with(files{
		"a": "", ".env": "", ".vscode/sub/x": "", "r/.git/hooks/pre-push": "", "r/.git/config": "[core]\npager = x\n", "CLAUDE.md": "-> .env", "AGENTS.md": "text",
	}), spec.Policy{}, nil)
	for name, want := range map[string]string{
		"a": "", ".env": "", "AGENTS.md": "", "s/.git/config": "", "r/.git/hooks": "",
		".vscode/sub/x": ".vscode", "r/.git/hooks/pre-push": "r/.git/hooks/pre-push", "r/.git/config": "r/.git/config", "CLAUDE.md": "CLAUDE.md",
	} {
		got := ""
		if r := Found(w, absolute(name), w.Kind(absolute(name))); r != nil {
			got = r.Path
		}
		if got != absolute(want) {
			t.Errorf("%s: takes away %q, want %q", name, got, want)
		}
	}
}

func FuzzMentions(f *testing.F) {
	f.Add([]byte("see @docs/a\\ b.md, *@.env* and a@example.com"))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, path := range mentions(text) {
			if path == "" || len(path) >= 4096 || strings.ContainsRune(path, 0) {
				t.Errorf("%q is no path", path)
			}
		}
	})
}
