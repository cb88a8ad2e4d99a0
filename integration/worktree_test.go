package integration

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
	"realm/spec"
)

const commitSomething = `echo $$ >>work.txt && git add work.txt && git commit -qm inside`

// linkWorktrees makes the workspace a linked worktree of ~/main, beside ~/other.
func linkWorktrees(r *rig.Rig) (main string) {
	r.Host(`set -e; git init -q ~/main; cd ~/main; git commit -qm first --allow-empty; echo draft >unseen.txt
		git worktree add -q ~/project; git worktree add -q ~/other`).OK()
	return r.Home + "/main"
}

func TestLinkedWorktreeCommitsOnceGranted(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		main := linkWorktrees(r)
		r.Denied("git status")
		r.Denied(`ls "$1"`, main+"/.git")
		r.Ctl("down").OK()

		r.Ctl("init").OK().Says("granted " + main + "/.git")
		r.Inside(commitSomething + " && git switch -qc topic && git stash list && git gc -q && git rebase -q main").OK()
		r.Host(`git -C "$1" log -1 --format=%s topic && git fsck`, main).Prints("inside")

		r.Inside("git worktree prune; git worktree remove --force other")
		r.Host("git -C ~/other status --short --branch").Prints("## other")
		r.Denied(`cat "$1"/unseen.txt`, main)
		r.Denied(`ls "$1"`, r.Home+"/other")
		for _, script := range []string{
			`echo >"$1"/hooks/pre-push`,
			`git config alias.x y`,
			`echo '[core] pager = x' >>"$1"/config; git config core.pager`,
			`echo ../.. >"$1"/worktrees/project/commondir`,
			`echo ../.. >"$1"/worktrees/other/commondir`,
			`cp .git ../project/pointer && cat pointer >.git`,
			`mv "$1"/hooks "$1"/old-hooks`,
		} {
			r.Denied(script, main+"/.git")
		}
	})
}

func TestGitFileAloneGrantsNothing(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host(`set -e; git init -q ~/main; cd ~/main; git commit -qm first --allow-empty; git worktree add -q ~/other; mkdir ~/plain`).OK()
		before := r.Read(r.Policy)
		for _, dir := range []string{"main/.git", "main/.git/worktrees/other", "plain", "absent", ""} {
			r.Write(".git", "gitdir: "+r.Home+"/"+dir+"\n")
			r.Ctl("init").OK().Says("left out the git folder")
			if after := r.Read(r.Policy); after != before {
				t.Fatalf("a pointer to %s changed the policy: %s", dir, after)
			}
		}
		r.Write(".git", "gitdir: "+r.Home+"/main/.git\n")
		r.Denied("git log")
	})
}

// Whoever works in the main checkout can do this.
func TestGrantedGitFolderCannotBeRedirected(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		main := linkWorktrees(r)
		r.Ctl("init").OK()
		r.Host(`git init -q ~/private && mv "$1" ~/aside && ln -s ~/private/.git "$1"`, main+"/.git/worktrees/project").OK()
		r.Ctl("run", "--", "true").Refused(spec.PolicyDenied).Says("gitDir", "link")
		r.Ctl("init").OK().Says("left out the git folder")
		r.Denied(`ls "$1"`, r.Home+"/private/.git")

		r.SetPolicy(map[string]any{"gitDir": main + "/.git"})
		r.Ctl("policy", "check").Refused(spec.SchemaInvalid).Says("gitDir")
	})
}

func TestGrantedGitFolderSurvivesASwapRace(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		entry, link := linkWorktrees(r)+"/.git/worktrees/project", r.Home+"/link"
		r.Ctl("init").OK()
		rig.Must(t, os.Symlink(filepath.Dir(r.Write(r.Home+"/private/secret", "s3cret")), link))
		ctx, stop := context.WithCancel(t.Context())
		var swapper sync.WaitGroup
		defer swapper.Wait()
		defer stop()
		swapper.Go(func() {
			// The folder must stay for long enough that some starts get through.
			for random := rand.New(rand.NewPCG(1, 1)); ctx.Err() == nil; {
				for _, stay := range []int{40, 400} {
					_ = unix.Renameat2(unix.AT_FDCWD, entry, unix.AT_FDCWD, link, unix.RENAME_EXCHANGE)
					time.Sleep(time.Duration(random.IntN(stay)) * time.Millisecond)
				}
			}
		})
		ran, refused := 0, 0
		for ran+refused < rig.Count(20, 300) || ran == 0 || refused == 0 {
			if ran+refused > 1000 {
				t.Fatalf("%d starts ran and %d were refused", ran, refused)
			}
			if r.Ctl("run", "--", "cat", entry+"/secret", r.Home+"/private/secret").Omits("s3cret").Code == 125 {
				refused++
			} else {
				ran++
			}
		}
	})
}

func TestSubmodulesAndNestedRepositoriesCommit(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Host(`set -e; git init -q ~/lib; git -C ~/lib commit -qm first --allow-empty
			git init -q; git -c protocol.file.allow=always submodule -q add ~/lib vendor/lib; echo top >top.txt; git add .; git commit -qm first
			git init -q nested; git -C nested commit -qm first --allow-empty; git -C nested worktree add -q ../nested-topic`).OK()
		for _, dir := range []string{"vendor/lib", "nested", "nested-topic", "."} {
			r.Inside(`cd "$1" && `+commitSomething, dir).OK()
			r.Host(`git -C "$1" log -1 --format=%s`, dir).Prints("inside")
		}
		r.Inside("git commit -qm bump vendor/lib").OK()
		r.Ctl("down").OK()

		// The submodule as a workspace of its own.
		r.Dir = r.Path("vendor/lib")
		r.Ctl("init").OK().Says("granted " + r.Path(".git/modules/vendor/lib"))
		r.Inside(strings.Replace(commitSomething, "inside", "alone", 1)).OK()
		r.Host("git log -1 --format=%s").Prints("alone")
		r.Denied(`cat "$1"`, r.Path("top.txt"))
		r.Denied(`cat "$1"`, r.Path(".git/config"))
		r.Denied(`echo >"$1"/hooks/pre-push`, r.Path(".git/modules/vendor/lib"))
		r.Denied("git config alias.x y")
	})
}
