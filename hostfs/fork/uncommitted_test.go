package fork

import "testing"

func TestWhatIsOnlyStagedIsWork(t *testing.T) {
	w := newWorld(t, "git init -q; echo 0 | tee f >g; echo '*.txt eol=crlf' >.gitattributes; commit; echo mine >g; git add g; echo 0 >g")
	w.agent(`echo 1 >gone; echo 2 >f; printf 'x\r\n' >same.txt; echo 3 >touched; git add gone f same.txt touched; rm gone; echo 0 >f; touch -d 2001-01-01 touched`)
	w.accepts(withCommits)
	w.pending("f", "gone")
	w.agent("git commit -qm staged")
	w.pending()
}

func TestStashInReftablesIsNotTakenForAccepted(t *testing.T) {
	w := newWorld(t, "git init -q --ref-format=reftable; echo 0 >f; commit; echo mine >f; git stash -q")
	w.pending()
	w.agent("for n in 1 2; do echo $n >f; git stash -q; done")
	w.accepts(withCommits)
	w.pending(".git")
}

func TestEditsInAnIgnoredWorktreeAreWork(t *testing.T) {
	w := newWorld(t, `git init -q; printf 'trees\n*.log\n' >.gitignore; echo 0 | tee f >g; commit; git worktree add -q trees/old; echo mine >trees/old/g`)
	w.agent("git worktree add -q --relative-paths trees/new; git worktree add -q --relative-paths plain; rm plain/f plain/g plain/.gitignore; echo x >trees/new/run.log")
	w.accepts(withCommits)
	w.pending()
	w.agent("echo 1 >trees/old/f; cd trees/new; echo 2 >untracked; echo 3 >f; git add f")
	w.pending("trees/new/f", "trees/new/untracked", "trees/old/f")
	w.accepts(only("trees/old/f"))
	w.agent("cd trees/new; commit inner")
	w.accepts(withCommits)
	w.prints("cat trees/old/f; git show realm/try+new:untracked", "1\n2")
	w.pending()
}

func TestDependenciesThatNoRuleIgnoresAreWork(t *testing.T) {
	w := newWorld(t, "git init -q; printf '/node_modules\nweb/node_modules/*\n' >.gitignore; mkdir -p lib/node_modules; echo 0 >lib/node_modules/old; commit")
	w.agent("for d in . web fx lib; do mkdir -p $d/node_modules/x; echo hi >$d/node_modules/x/i.js; done")
	w.pending("fx/node_modules", "lib/node_modules/x")
	w.accepts(only("fx/node_modules", "lib/node_modules/x"))
	w.prints("cat fx/node_modules/x/i.js", "hi")
	w.pending()
}
