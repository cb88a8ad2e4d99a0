package integration

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

// fingerprint lists every path with its type, mode, owner, target and content.
const fingerprint = `find . -mindepth 1 -printf '%p %M %U:%G %l\n' | sort; find . -type f -exec sha256sum {} + | sort`

func workInProgress(r *rig.Rig) {
	r.Host(`git init -q; mkdir -p src empty; echo one > src/a.txt; printf '#!/bin/sh\n' > run; chmod 750 run; ln -s src/a.txt link
		head -c 600000 /dev/urandom > blob; git add .; git commit -qm one; git gc -q; echo two > src/a.txt; git commit -qam two
		echo staged > src/b.txt; git add src/b.txt; echo unsaved >> src/a.txt; echo untracked > notes`).OK()
}

func checkpointsOf(r *rig.Rig, paths ...string) []tool.Checkpoint {
	r.T.Helper()
	var history tool.HistoryResult
	r.Ctl(append([]string{"history", "--json"}, paths...)...).OK().JSON(&history)
	return history.Checkpoints
}

func TestUndoBringsBackAWreckedRepository(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		workInProgress(r)
		before := r.Host(fingerprint).OK().Text()
		for i, wreck := range []string{
			"rm -rf ./* .git/objects; git clean -fdx",
			"git reset --hard; git clean -fdx",
			"chmod 0 notes src",
			"chmod -R a-w src; rm -r empty; mkfifo empty; mv blob run",
		} {
			r.Inside(wreck)
			if r.Host(fingerprint).Text() == before {
				r.T.Fatalf("%s changed nothing", wreck)
			}
			if i%2 == 1 {
				r.Ctl("down").OK()
			}
			r.Ctl("undo", "--yes").OK()
			r.Host(fingerprint).Prints(before)
			r.Host("git fsck --full").OK()
		}
		r.AwaitNothingLeft()
	})
}

func TestCheckpointsAreTiedToTheAuditLog(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("a", "one\n")
		r.Ctl("history").Prints("no checkpoints yet")
		r.Ctl("undo").Refused(spec.NotFound)
		r.Ctl("exec", "--", "cp", "a", "b").OK()
		r.Ctl("exec", "--", "cat", "a").OK()
		r.Write("a", "mine\n")
		r.Feed("written\n", "write", "b").OK()
		r.Ctl("checkpoint", "good").OK()
		r.Ctl("checkpoint", "12").Refused(spec.SchemaInvalid)
		r.Ctl("remove", "a").OK()
		r.Ctl("down").OK()

		var got []string
		log := r.Host(`cat "$1"/audit/*`, r.State).Stdout
		for _, c := range checkpointsOf(r) {
			got = append(got, c.Kind+":"+c.Summary+":"+strconv.Itoa(c.Added*100+c.Changed*10+c.Deleted))
			tied := slices.ContainsFunc(strings.Split(log, "\n"), func(line string) bool {
				return strings.Contains(line, `"`+c.CallID+`"`) && strings.Contains(line, `"checkpoint":`+strconv.Itoa(c.ID))
			})
			if c.Kind == "call" && !tied {
				t.Errorf("no audit line names %+v", c)
			}
		}
		if want := []string{"start::0", "call:exec cp a b:100", "call:write b:10", "mark::0", "call:remove a:1"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		r.Ctl("history").OK().Says("exec cp a b", "marked good")
		r.Ctl("undo", "--dry-run").OK().Says("create  a")
		r.Host("ls").Prints("b")
		r.Ctl("undo", "--to", "1").OK()
		r.Host("cat *").Prints("mine")
		r.Write("a", "mine again\n")
		r.Ctl("undo", "--to", "good").Exits(1).Refused(spec.UndoConflict).Says("conflict: a")
		var forced tool.UndoResult
		r.Ctl("undo", "--to", "good", "--force", "--json").OK().JSON(&forced)
		r.Ctl("undo", "--to", strconv.Itoa(forced.Saved)).OK()
		r.Host("cat *").Prints("mine again")
		r.Ctl("undo").OK()
		r.Host("cat *").Prints("mine\nwritten")
		r.Ctl("undo", "../outside").Refused(spec.PathEscape)
		r.Denied(`ls "$1"/checkpoints`, r.State)
	})
}

func TestDiffAppliesWithGit(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		workInProgress(r)
		r.Write(".env", "TOKEN=hunter2\n")
		r.Host("cp -a . ../copy").OK()
		r.Inside(`echo three > src/a.txt; git commit -qam three; rm notes; chmod -x run; ln -sf run link`)
		r.Inside(`printf 'a\033[2J\n' > 'new file'; head -c 5000000 /dev/urandom > blob`).OK()
		r.Ctl("down").OK()
		// A session that changes nothing does not move the start.
		r.Inside("true").OK()
		r.Host("realmctl diff > ../patch && cd ../copy && git apply ../patch && diff -r --no-dereference -x .git . ../project && test ! -x run").OK()
		r.Ctl("diff", "--stat").OK().Says("deleted  notes", "1 added, 4 changed, 1 deleted")
		r.Ctl("diff", "1", "2", "--", "src").OK().Says("+three").Omits("notes")
		r.Ctl("diff", "--color", "always").OK().Says("\x1b[32m+three", `a\x1b[2J`, "Binary files differ").Omits("\x1b[2J")
		r.Ctl("checkpoint").OK().Says("left out: .env (a credential)")
		r.Nowhere("hunter2", r.State+"/checkpoints")
	})
}

func TestRunTakesCheckpointsOnRequest(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host(`rm "$1"; echo 1 > a; echo 1 > b`, r.Policy).OK()
		r.Ctl("run", "--", "rm", "a").OK()
		r.Ctl("history").Prints("no checkpoints yet")
		r.Ctl("run", "--checkpoint", "--", "rm", "b").OK()
		r.Ctl("undo").OK()
		r.Host("ls").Prints("b")

		r.SetPolicy(map[string]any{"checkpoints": map[string]any{"enabled": false}})
		r.Ctl("run", "--checkpoint", "--", "rm", "b").Refused(spec.PolicyDenied)
		r.Inside("rm b").OK()
		r.Ctl("undo").Refused(spec.PolicyDenied)
	})
}

func TestUndoAsksWithoutTheGate(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.SetPolicy(map[string]any{"writeGate": "off"})
		r.Write("a", "one")
		r.Inside("rm a").OK()
		r.Ctl("undo").Refused(spec.ConfirmationRequired).Says("create  a")
		r.Host(`echo n | script -qec 'realmctl undo' /dev/null`).Fails().Says("create  a", "[y/N]")
		r.Host("ls").Prints("")
		r.Host(`echo y | script -qec 'realmctl undo' /dev/null`).OK()
		r.Host("cat a").Prints("one")
	})
}

func TestUndoAfterTheShimWasKilledInACall(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("a", "one")
		_, err := r.Start(r.Command("realmctl", "exec", "--", "sh", "-c", "rm a; echo gone; sleep 300")).ReadString('\n')
		rig.Must(t, err)
		shim := r.Status().ShimPid
		rig.Must(t, syscall.Kill(shim, syscall.SIGKILL))
		rig.Eventually(t, "the shim is dead", func() bool { return !rig.Alive(shim) })
		r.Ctl("undo").Refused(spec.ConfirmationRequired)
		r.Ctl("undo", "--yes").OK()
		r.Host("cat a").Prints("one")
	})
}

func TestUndoByTheUserNeedsNoSandboxAndMayRestoreProtectedPaths(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("a", "one")
		r.Write(".envrc", "one")
		r.Ctl("checkpoint", "good").OK()
		r.Inside("rm a").OK()
		r.Write(".envrc", "two")
		rig.Must(t, syscall.Kill(rig.FirstChild(r.Status().ShimPid), syscall.SIGKILL))
		rig.Eventually(t, "the session is in error", func() bool { return r.Status().State == "error" })
		r.Ctl("undo", "--to", "good", "--force").OK()
		r.Host("cat a .envrc").Prints("oneone")
		r.Ctl("retry").OK()
		r.Denied("echo three > .envrc")
	})
}
