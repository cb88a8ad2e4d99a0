package checkpoint

import (
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"realm/hostfs"
	"realm/spec"
)

const oneCommit = `git init -q -b main; echo 1 > a; echo 1 > b; git add .; git commit -qm one`

func TestHostEditsAreKept(t *testing.T) {
	w := newWorld(t, "echo 1 > a; echo 1 > b")
	w.call("echo 2 > a; mkdir new; echo 2 > new/x")
	w.host("echo mine > b; echo mine > new/y")
	w.undo(Request{})
	w.prints("cat a b new/*", "1\nmine\nmine")

	w.call("echo 3 > a")
	w.host("echo mine > a")
	if plan := w.refused(Request{}, spec.UndoConflict); len(plan.Conflicts) != 1 || plan.Conflicts[0].Path != "a" {
		t.Errorf("conflicts: %v", plan.Conflicts)
	}
	w.refused(Request{To: "1", Paths: []string{"new"}}, spec.UndoConflict)
	w.undo(Request{Force: true})
	w.prints("cat a", "1")
	w.undo(Request{})
	w.prints("cat a", "mine")
	if want := "start call before-undo undo call before-undo undo before-undo undo"; w.causes() != want {
		t.Errorf("got %s", w.causes())
	}
}

func TestHostEditSurvivesTheCallThatOverwritesIt(t *testing.T) {
	w := newWorld(t, "echo 1 > a")
	w.call("true")
	w.host("echo mine > a")
	w.call("rm a")
	w.undo(Request{})
	w.prints("cat a", "mine")
}

func TestPathsChooseTheCall(t *testing.T) {
	w := newWorld(t, "mkdir -m 700 d; echo 1 > d/a; echo 1 > d/b; echo 1 > c")
	w.call("rm -r d")
	w.call("echo 2 > c")
	w.undo(Request{Paths: []string{"d/a"}})
	w.prints("stat -c %a d; ls d; cat c", "700\na\n2")
	w.undo(Request{Paths: []string{"d/b"}})
	w.prints("cat d/*", "1\n1")
	w.refused(Request{Paths: []string{"nothing"}}, spec.NotFound)
	w.refused(Request{To: "nothing"}, spec.NotFound)
}

func TestCommitIsRewoundButItsObjectsStay(t *testing.T) {
	w := newWorld(t, oneCommit)
	w.call("echo 2 > a; git commit -qam two; git gc -q")
	two := w.host("git rev-parse HEAD")
	w.undo(Request{})
	w.prints("git log --format=%s; git status --short; git fsck --no-dangling; git show "+two+":a", "one\n2")
}

func TestRefsStayOnceTheHostHasMovedOne(t *testing.T) {
	w := newWorld(t, oneCommit)
	w.call("echo 2 > a; git commit -qam two")
	w.host("echo mine > b; git commit -qam mine")
	for _, r := range []Request{{}, {To: "1", Force: true}} {
		if plan := w.undo(r); len(plan.LeftAlone) == 0 || plan.LeftAlone[0].Path != ".git/refs/heads/main" {
			t.Errorf("left alone: %v", plan.LeftAlone)
		}
		w.prints("cat a; git log --format=%s; git diff --cached; git reflog | wc -l", "1\nmine\ntwo\none\n3")
	}
}

func TestHostGCIsNoConflict(t *testing.T) {
	w := newWorld(t, oneCommit)
	w.call("echo 2 > a")
	w.host("git gc -q")
	w.undo(Request{To: "1"})
	w.prints("cat a; git fsck; git status --short", "1")
}

func TestWorkspaceGetsItsOwnModeBack(t *testing.T) {
	w := newWorld(t, "chmod 750 .; echo 1 > a")
	for _, script := range []string{"chmod 777 .", "rm a; chmod -R a-w ."} {
		w.call(script)
		w.undo(Request{Judge: hostfs.RuleJudge{Rules: w.Rules}})
		w.prints("stat -c %a .; cat a", "750\n1")
	}
	w.call("echo 2 > a; chmod 700 .")
	w.undo(Request{Paths: []string{"a"}})
	w.prints("stat -c %a .; cat a", "700\n1")
}

func TestNewRepositoryIsNotDeleted(t *testing.T) {
	w := newWorld(t, "")
	w.call("mkdir sub not.git; echo > not.git/HEAD; cd sub; " + oneCommit)
	w.undo(Request{})
	w.prints("ls -A . sub; git -C sub log --format=%s", ".:\nsub\n\nsub:\n.git\none")
}

func TestIndexRefreshIsNoChange(t *testing.T) {
	w := newWorld(t, oneCommit)
	w.call("echo 2 > b; git add b")
	refresh := `was=$(cksum .git/index); touch -d "$RANDOM$$ seconds ago" a; git status; test "$was" != "$(cksum .git/index)"`
	w.call(refresh)
	w.host(refresh)
	before := w.state()
	w.call("git reset -q --hard")
	if w.causes() != "start call call" {
		t.Errorf("got %s", w.causes())
	}
	w.undo(Request{Paths: []string{"b", ".git/index"}})
	if w.state()[".git/index"] != before[".git/index"] {
		t.Error("the index is not as it was")
	}
}

func TestUncertainCallsAsk(t *testing.T) {
	w := newWorld(t, "echo 1 > a")
	for _, script := range []string{"echo 2 > a", "echo 2 > b"} {
		span, _, err := w.BeginUngated(t.Context(), Origin{Number: 1}, nil)
		must(t, err)
		w.host(script)
		_, err = span.End(nil)
		must(t, err)
	}
	stale := w.refused(Request{Force: true}, spec.ConfirmationRequired).Token
	w.refused(Request{To: "1", Confirm: stale}, spec.ConfirmationRequired)
	w.undo(Request{Confirm: stale})
	w.undo(Request{To: "1", Confirm: w.refused(Request{To: "1"}, spec.ConfirmationRequired).Token})
	w.prints("cat *", "1")
}

func TestOverlappingCallsAreNotTheHost(t *testing.T) {
	w := newWorld(t, "")
	w.during(Call{CallID: "outer"}, func() {
		w.host("echo > a")
		w.call("echo > b")
		w.host("echo > c")
	})
	if w.causes() != "start call call call" || w.records[1].CallID != "outer" || w.records[2].CallID != "" {
		t.Errorf("got %+v", w.records)
	}
}

func TestLinksDoNotRedirectARestore(t *testing.T) {
	w := newWorld(t, "mkdir d ../outside; echo 1 > d/a; echo 1 > b; echo canary > ../outside/a")
	before := w.state()
	w.call("rm -r d b; ln -s ../outside d; ln -s ../outside/a b")
	w.undo(Request{})
	w.is(before)

	// The folder is swapped for a link at each step in turn.
	for n, swapped := int64(1), true; swapped; n++ {
		w.call("rm -rf d; mkdir d; echo 1 > d/a")
		w.call("echo 2 > d/a")
		var steps atomic.Int64
		w.beforeWrite(func() error {
			if steps.Add(1) == n {
				w.host("rm -r d; ln -s ../outside d")
			}
			return nil
		})
		_, _ = w.Undo(t.Context(), Request{})
		w.beforeWrite(nil)
		swapped = steps.Load() >= n
		w.prints("ls -A ../outside; cat ../outside/a", "a\ncanary")
	}
}

func TestEditDuringARestoreIsNotOverwritten(t *testing.T) {
	w := newWorld(t, "echo 1 > a")
	w.call("echo 2 > a")
	u, err := w.PlanUndo(t.Context(), Request{})
	if err = errors.Join(err, os.WriteFile(w.dir+"/a", []byte("mine"), 0)); err == nil {
		_, err = u.Run(t.Context())
	}
	u.Close()
	if spec.CodeOf(err) != spec.LockConflict {
		t.Errorf("got %v", err)
	}
	w.refused(Request{}, spec.UndoConflict)
	w.prints("cat a", "mine")
}

func TestJudgeSeesEveryStep(t *testing.T) {
	w := newWorld(t, "echo 1 > a; echo 1 > .envrc")
	w.call("rm a .envrc")
	judge := hostfs.RuleJudge{Rules: w.Rules}
	w.refused(Request{Judge: judge}, spec.ProtectedPathDenied)
	w.undo(Request{Judge: judge, Paths: []string{"a"}})
	w.prints("ls -A", "a")
}

func TestPatchNamesWhatItLeavesOut(t *testing.T) {
	w := newWorld(t, oneCommit+"; echo hunter2 > secret")
	w.call("echo 2 > a; git commit -qam two; echo hunter3 > secret")
	w.policy.CredentialDeny = []string{"secret"}
	d, patch := w.diff(DiffRequest{Judge: hostfs.RuleJudge{Rules: spec.NewRules(&w.policy)}})
	if len(d.Files) != 1 || len(d.LeftOut) != 2 || strings.Contains(patch, "hunter") || !strings.HasSuffix(patch, "@@ -1 +1 @@\n-1\n+2\n") {
		t.Errorf("got %+v\n%s", d, patch)
	}
}
