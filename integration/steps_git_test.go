package integration

import (
	"testing"

	"realm/integration/internal/rig"
)

const gitState = "git for-each-ref refs/heads refs/tags; git rev-parse HEAD; git status --porcelain; git fsck --no-dangling"

func TestRefsAreRevertedOneByOne(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(`set -e; git init -q ~/team; cd ~/team; echo a >a; git add a; git commit -qm a; git clone -q . ~/project
			git commit -q --allow-empty -m news; cd ~/project; echo work >a; git commit -qam work; git branch old; git tag v1`).OK()
		for _, chore := range []string{"git fetch -q", "git gc -q", "git pack-refs --all"} {
			before := r.Host(gitState).OK().Text()
			r.Inside("git reset -q --hard HEAD~ && git branch -qD old && git tag -d v1 && git branch new").OK()
			r.Host(chore + " && git update-ref refs/notes/mine HEAD").OK()
			remote := r.Host("git rev-parse origin/main refs/notes/mine").OK().Text()
			r.Ctl("undo").OK()
			r.Host(gitState).Prints(before)
			r.Host("git rev-parse origin/main refs/notes/mine").Prints(remote)
		}
	})
}

func TestUndoReachesSubmodules(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(`set -e; git init -q ~/lib; cd ~/lib; echo '*.gen' >.gitignore; echo 1 >table.gen; git add -f .; git commit -qm gen
			cd ~/project; git init -q; git -c protocol.file.allow=always submodule -q add ~/lib lib; git commit -qm lib`).OK()
		before := r.Host(gitState + "; cd lib; " + gitState).OK().Text()
		r.Inside("cd lib && echo 2 >table.gen && git commit -qam two && cd .. && git commit -qam bump").OK()
		r.Ctl("undo").OK()
		r.Host(gitState + "; cd lib; " + gitState).Prints(before)
	})
}

func TestUndoReachesAGitFolderOutside(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		linkWorktrees(r)
		r.Ctl("init").OK()
		before := r.Host("git rev-parse HEAD").Text()
		r.Inside(commitSomething).OK()
		made := r.Host("git rev-parse HEAD").Text()
		r.Ctl("undo", "--dry-run").OK().Omits("objects")
		r.Host("git -C ~/other commit -q --allow-empty -m mine && git gc -q").OK()
		r.Ctl("undo").OK()
		r.Host("git rev-parse HEAD; git status --porcelain; git log -1 --format=%s other").Prints(before + "\nmine")
		r.Ctl("undo").OK()
		r.Host("git rev-parse HEAD; git status --porcelain").Prints(made)
	})
}

func TestUndoDeletesNoRepository(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		commit := r.Inside("mkdir x.git; cd x.git; git init -q; " + commitSomething + "; git rev-parse HEAD").OK().Text()
		r.Ctl("undo").OK().Says("left as it is")
		r.Host("git --git-dir x.git/.git rev-list HEAD").Prints(commit)
	})
}
