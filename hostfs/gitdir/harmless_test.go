package gitdir

import (
	"strings"
	"testing"
)

func setting(line string) Setting {
	key, value, _ := strings.Cut(line, "=")
	s := splitKey(key)
	s.Value = value
	return s
}

func TestHarmless(t *testing.T) {
	for want, lines := range map[bool][]string{
		true: {
			"core.bare=false", "core.FileMode=true", "user.name=a::b", "color.diff.meta=red", "advice.anything=false", "diff.go.xfuncname=^func",
			"remote.o.url=https://[2001:db8::1]/r", "remote.o.url=git@example.com:a/b.git", "remote.o.url=../a b", "branch.a.b.remote=.",
			"submodule.s.update=rebase", "submodule.s.branch=release/1.x", "submodule.s.gitdir=.git/modules/s", "core.fsmonitor=true", "pager.log=off",
			"alias.st=status -sb", "alias.lg=log --graph --pretty='%h %s (%an)' -10", "alias.a b.command=commit --amend", "branch.b.mergeOptions=--no-ff",
			"transfer.fsckObjects=true", "protocol.ext.allow=never", "fsck.badEmail=warn", "extensions.refStorage=reftable", "pull.twohead=ort resolve",
			"core.commentChar=;", "rebase.instructionFormat=[%an] %s", "credential.helper=", "lfs.https://example.com/a.git/info/lfs.access=basic",
			"gitflow.prefix.feature=feature/", "gitflow.prefix.versiontag=", "remote.o.gh-resolved=base", "branch.b.vscode-merge-base=origin/main",
		},
		false: {
			"bare=true", "made.up=1", "core..bare=true", "core.x.bare=true", "color=x", "core.fsmonitor=x", "core.hooksPath=x", "core.worktree=..", "core.editor=vi",
			"core.excludesFile=x", "commit.template=x", "include.path=x", "includeIf.gitdir:/.path=x", "filter.f.clean=x", "hook.h.command=x", "merge.tool=x",
			"user.signingKey=x", "gpg.format=ssh", "gpg.ssh.program=x", "safe.directory=*", "http.sslVerify=false", "http.proxy=x", "protocol.ext.allow=always",
			"transfer.fsckObjects=false", "fetch.fsck.badEmail=ignore", "fsck.skipList=error", "core.protectNTFS=false", "url.ex.insteadOf=a/", "pager.log=less",
			"remote.o.url=ext::x", "remote.o.url=x://y", "remote.o.url=-oProxyCommand=x:y", "remote.o.url=ssh://%2doProxyCommand=x/y", "remote.o.url=ssh://u@-x/y",
			"remote.o.url=ssh://`x`/y", "remote.o.url=https://h/%0ahost=x", "remote.o.uploadpack=x", "remote.o.vcs=x", "branch.b.remote=ext::x", "remotes.g=a ext::x",
			"submodule.s.update=!x", "submodule.s.branch=-x", "submodule.s.gitdir=.git/modules/../../x", "extensions.refStorage=files:///x", "extensions.madeUp=1",
			"alias.a=!x", "alias.a=-c core.pager=x log", "alias.a=rebase -ix y", "alias.a=rebase --exe=y", "alias.a=log --output=x", "alias.a=log '--out'put=x",
			`alias.a=log \--output=x`, "alias.a=config core.pager x", "alias.a=merge -s x", "alias.a=push ext::x", "alias.a=diff /etc/x y", "alias.a=./x", "alias.a=",
			"alias.a.command=!x", "branch.b.mergeOptions=--strategy=x", "pull.twohead=ort x", "credential.helper=store", "format.suffix=/../x",
			"core.commentChar=x", "core.commentString=#\nx", "rebase.instructionFormat=%s%nexec x", "rebase.instructionFormat=%B", "rebase.instructionFormat=mine",
			"lfs.customtransfer.a.path=x", "lfs.storage=x", "gitflow.path.hooks=x", "gitflow.branch.develop=$(x)",
		},
	} {
		for _, line := range lines {
			if setting(line).Harmless() != want {
				t.Errorf("%q: harmless is not %v", line, want)
			}
		}
	}
}

// Git's own list of keys checks the tables for one that sounds like a program or a path.
func TestNoKeyOfGitsThatNamesAFileIsData(t *testing.T) {
	suspect := matches(`.*(cmd|command|program|path|file|dir|directory|hook|helper|tool|editor|pager|browser|proxy|pack|template|url|uri)`)
	known := oneOf("quotepath", "usehttppath", "newbranchtemplate", "credentialsinurl")
	data := 0
	for key := range strings.FieldsSeq(shell(t, t.TempDir(), "git help -c")) {
		if s := setting(strings.ToLower(key) + "=./x"); s.Harmless() {
			data++
			if s.Section != "advice" && s.Section != "color" && suspect(s.Name) && !known(s.Name) && dataKeys.has(s) {
				t.Errorf("%s counts as data", key)
			}
		}
	}
	if data < 450 {
		t.Errorf("only %d of git's keys count as data", data)
	}
}
