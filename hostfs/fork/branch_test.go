package fork

import (
	"testing"

	"realm/spec"
)

var withCommits = Request{Commits: true}

func TestCommitsArriveOnABranchOfTheirOwn(t *testing.T) {
	for _, format := range []string{"--ref-format=files", "--ref-format=reftable", "--object-format=sha256"} {
		t.Run(format, func(t *testing.T) {
			w := newWorld(t, "git init -q "+format+"; echo 1 >f; commit first; git gc -q")
			const own = "git rev-parse main; git symbolic-ref HEAD; git ls-files -s"
			w.user("echo mine >mine; commit mine")
			before := w.user(own)
			w.agent("git switch -qc side; echo s >s; commit side; git switch -q main; echo 2 >f; commit second; git gc -q")
			w.accepts(withCommits)
			w.prints("git fsck --strict; git log --format=%s realm/try realm/try+side ^main | sort", "second\nside")
			w.agent("echo 3 >f; commit third")
			if s := w.pending("f"); s.Commits != 1 {
				t.Errorf("%d commits are pending", s.Commits)
			}
			w.accepts(withCommits)
			w.prints("git log --format=%s realm/try", "third\nsecond\nfirst")
			w.prints(own, before)
		})
	}
}

func TestBranchThatTheUserHasTakenStays(t *testing.T) {
	for name, take := range map[string]string{
		"moved":       "git branch -f realm/try main",
		"checked out": "git worktree add -q ../other realm/try",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "git init -q; commit first")
			w.agent("commit second")
			w.accepts(withCommits)
			before := w.user(take + "; git rev-parse realm/try")
			w.agent("commit third")
			w.accepts(withCommits)
			w.prints("git rev-parse realm/try; git log -1 --format=%s realm/try-2", before+"\nthird")
		})
	}
}

func TestSubmoduleComesWithItsCommits(t *testing.T) {
	w := newWorld(t, "git init -q ../lib; (cd ../lib; echo 1 >f; commit lib); git init -q; git submodule -q add ../lib lib; commit first")
	w.agent("git submodule status | grep -q '^ '; cd lib; echo 2 >f; commit inner; cd ..; commit outer")
	w.prints("cat lib/f; git status --short", "1")
	w.accepts(withCommits)
	w.prints("cat lib/f; git fsck; git -C lib fsck; git -C lib log -1 --format=%s $(git rev-parse realm/try:lib); git -C lib log -1 --format=%s", "2\ninner\nlib")
	w.pending()
	// Nothing brings these commits, so a drop must not take them for accepted.
	w.agent("git submodule -q add ../../lib more 2>/dev/null || git submodule -q add $PWD/../../lib more; git init -q fresh")
	w.accepts(Request{})
	w.pending("fresh/.git", "more/.git")
}

// forge commits a tree of one entry, which git itself would not store.
const forge = `blob=$(echo text | git hash-object -w --stdin)
	entry() { printf '%s %s\0' "$1" "$2"; printf "$(echo "$3" | sed 's/../ 0x&/g' | xargs printf '\\%o')"; }
	store() { git hash-object -w --literally -t "$1" --stdin; }
	forge() { printf 'tree %s\nparent %s\nauthor a <a> 1 +0000\ncommitter a <a> 1 +0000\n\nforged\n' "$(store tree)" "$(git rev-parse HEAD)" | store commit >.git/next
		mv .git/next .git/refs/heads/main; }
	`

func TestHostileCommitsAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		code   spec.Code
		says   string
	}{
		"control":        {`entry 100644 plain $blob | forge`, "", ""},
		"dot git":        {`entry 100644 .Git $blob | forge`, spec.CommitsRefused, "checked out as .git"},
		"short name":     {`entry 100644 'git~1' $blob | forge`, spec.CommitsRefused, "checked out as .git"},
		"climbs":         {`entry 40000 .. $(entry 100644 f $blob | store tree) | forge`, spec.CommitsRefused, "not a file's name"},
		"slash":          {`entry 100644 a/b $blob | forge`, spec.CommitsRefused, "not a file's name"},
		"twice":          {`(entry 120000 a $blob; entry 40000 a $(entry 100644 f $blob | store tree)) | forge`, spec.CommitsRefused, "malformed"},
		"linked modules": {`entry 120000 .gitmodules $blob | forge`, spec.CommitsRefused, "not a regular file"},
		"program":        {`entry 100644 .gitmodules $(printf '[submodule "a"]\nupdate = !touch ran\n' | store blob) | forge`, spec.CommitsRefused, "run a program"},
		"missing":        {`entry 100644 f $(echo other | git hash-object --stdin) | forge`, spec.CommitsRefused, "missing"},
		"swapped": {`entry 100644 f $blob | forge; at() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); }
			mv -f $(at $(echo other | store blob)) $(at $blob)`, spec.CommitsRefused, "damaged"},
		"bad header": {`echo nonsense | store commit >.git/refs/heads/main`, spec.CommitsRefused, "malformed"},
		"protected":  {`echo run >.envrc; commit; rm .envrc; commit`, spec.ProtectedPathDenied, ".envrc"},
		"borrowed": {`git init -q ../../private; id=$(echo private | git -C ../../private hash-object -w --stdin)
			echo $PWD/../../private/.git/objects >.git/objects/info/alternates; git cat-file -e $id; entry 100644 f $id | forge`, spec.CommitsRefused, "missing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "git init -q; commit first")
			w.agent(forge + c.script + "; echo new >new")
			if c.code == "" {
				w.accepts(withCommits)
				w.prints("git fsck --strict; git show realm/try:plain", "text")
				return
			}
			w.refuses(withCommits, c.code, c.says)
			w.accepts(Request{})
			w.prints("cat new; git branch", "new\n* main")
			w.pending(".git")
		})
	}
}

func TestBranchOnlyMovesForward(t *testing.T) {
	w := newWorld(t, "git init -q; commit first")
	for _, script := range []string{"git switch -qc a; commit a", "git switch -qc b main; commit b", "git switch -q a; commit more"} {
		w.agent(script)
		w.accepts(withCommits)
	}
	w.prints("git log --format=%s realm/try ^main; git log --format=%s realm/try-2 ^main", "more\na\nb")
}

func TestWhateverKeepsACommitBringsIt(t *testing.T) {
	const branches = "git for-each-ref --format='%(refname:short) %(subject)' refs/heads/realm"
	for name, c := range map[string]struct{ script, want string }{
		"stashes":       {"for n in 1 2; do echo $n >f; git stash -qm $n; done", "realm/try+stash On main: 2\nrealm/try+stash-1 On main: 1"},
		"tag":           {"git switch -q --detach; commit t; git tag v1; git switch -q main", "realm/try+tags-v1 t"},
		"annotated tag": {"git switch -q --detach; commit t; git tag -am note v1; git switch -q main", "realm/try+tags-v1 t"},
		"worktree":      {"git worktree add -q --detach ../w; cd ../w; commit w", "realm/try+worktree-w w"},
		"fetched":       {"git switch -q --detach; commit t; git tag v1; git update-ref refs/remotes/o/main HEAD; git switch -q main", ""},
		"no commit":     {"git tag tree HEAD^{tree}; git tag -am note old", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "git init -q; echo 0 >f; commit first; for n in a b; do echo $n >f; git stash -q; done")
			w.agent(c.script)
			if s := w.pending(); (s.Commits == 0) != (c.want == "") {
				t.Errorf("%d commits are pending", s.Commits)
			}
			w.accepts(withCommits)
			w.prints("git fsck --strict --no-dangling; "+branches, c.want)
			if s := w.pending(); s.Commits != 0 {
				t.Errorf("%d commits are still pending", s.Commits)
			}
		})
	}
}
