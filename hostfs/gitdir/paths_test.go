package gitdir

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestPaths(t *testing.T) {
	// A path is written with ! if it is sure, and with ? if it may be listed or not.
	for line, want := range map[string]string{
		"filter.t.clean=sh tools/tidy %f":                                   "!tools/tidy",
		"filter..smudge=./x":                                                "!./x",
		`diff.d.textconv=python3 -u "a b.py"`:                               "!a b.py",
		"merge.m.driver=node fmt.js %O %A >out 2>&1":                        "!fmt.js|out",
		"hook.h.command=FOO=1 exec bin/lint --config=.lintrc && /opt/x":     "!bin/lint|.lintrc|!/opt/x",
		"core.editor=code --wait":                                           "",
		"core.pager=less|tools/p":                                           "!tools/p",
		"core.fsmonitor=true":                                               "",
		"core.sshCommand=ssh -F ssh.conf":                                   "ssh.conf",
		"credential.https://example.com.helper=!$HOME/bin/h":                "!~/bin/h",
		`alias.a=!f() { "$(git rev-parse --show-toplevel)"/s/a "$@"; }; f`:  "!./s/a",
		"alias.a=!cd tools && ./run":                                        "!tools/run",
		"alias.a=!bash -c 'tools/x; . ./lib.sh'":                            "!tools/x|!./lib.sh",
		"alias.a=!python -m tools.fmt":                                      "tools/fmt.py|tools/fmt/__main__.py",
		"alias.a=rebase -x ./check":                                         "./check",
		"alias.a=log --oneline":                                             "",
		"gpg.ssh.program=my tools/sign":                                     "my tools/sign",
		"remote.o.url=ext::./tunnel %S":                                     "!./tunnel",
		"submodule.s.update=!./up":                                          "!./up",
		"pull.twohead=ort x/y":                                              "!git-merge-x/y",
		"user.name=./x":                                                     "",
		"filter.lfs.process=git-lfs filter-process":                         "?",
		"diff.d.command=sh -c 'echo hello'":                                 "?",
		"filter.f.clean=sed -e s/a/b/ | perl -pe 's/x/y/' | awk -f f/x.awk": "f/x.awk",
	} {
		var got []string
		wanted := strings.FieldsFunc(want, func(r rune) bool { return r == '|' })
		for _, n := range (Config{setting(line)}).Paths() {
			if n.Sure {
				n.Path = "!" + n.Path
			}
			if got = append(got, n.Path); n.Kind != Program || want == "" || n.Sure && !slices.Contains(wanted, n.Path) {
				t.Errorf("%s names %+v", line, n)
			}
		}
		if !all(wanted, oneOf(append(got, "?")...)) {
			t.Errorf("%s names %q, want %q", line, got, wanted)
		}
	}
	config := Config{setting("core.hooksPath=.hooks"), setting("includeif.onbranch:x.path=~/more"), setting("include.path=")}
	if got, want := config.Paths(), []Named{{"core.hookspath", ".hooks", Hooks, true}, {"includeif.onbranch:x.path", "~/more", Include, true}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Each line is put to git, in a rebase that has stopped.
func TestRunsAgreesWithGit(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, "git init -q; git commit -qm a --allow-empty; git commit -qm b --allow-empty")
	for _, line := range []string{
		"exec touch ran", "x touch ran", " \texec\ttouch ran", "noop\r\nx touch ran\r\n", "label x\nexec  touch ran",
		"# exec touch ran", "label exec", "noop", "pick HEAD exec touch ran", "",
	} {
		must(t, os.WriteFile(dir+"/todo", []byte(line), 0o644))
		ran := shell(t, dir, `GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD~ >&2; cp todo .git/rebase-merge/git-rebase-todo
			git rebase --continue >&2 || git rebase --abort; git commit -qm c --allow-empty; if rm ran; then echo yes; fi`) != ""
		if got := todoRuns([]byte(line)); len(got) > 0 != ran {
			t.Errorf("%q: git ran it: %v; we say %q", line, ran, got)
		}
	}
}

func TestObeyed(t *testing.T) {
	for text, want := range map[string]string{
		"rebase-merge/git-rebase-todo=pick a b\nx y\nnewstep z":      "x y|newstep z",
		"worktrees/w/sequencer/todo=exec y":                          "exec y",
		"modules/a/b/rebase-merge/strategy=x/../evil\n":              "git-merge-x/../evil",
		"rebase-merge/strategy=ort\n":                                "",
		"sequencer/opts=[options]\nedit=true\nStrategy=mine":         "git-merge-mine",
		"rebase-apply/apply-opt= '--whitespace=fix' '-p1' '--unsaf'": "git apply --unsaf",
		"remotes/o=URL: ext::x\nPull: a:b\n":                         "ext::x",
		"branches/o=https://example.com/r#main\n":                    "",
	} {
		rel, content, _ := strings.Cut(text, "=")
		if got := strings.Join(Obeyed(rel, []byte(content)), "|"); got != want || !MayRun(rel) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	for _, rel := range []string{"HEAD", "refs/remotes/o", "logs/refs/remotes/o", "refs/heads/sequencer/todo", "rebase-merge/done", "modules/m/refs/remotes/o"} {
		if MayRun(rel) {
			t.Errorf("%s may run", rel)
		}
	}
}
