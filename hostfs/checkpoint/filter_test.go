package checkpoint

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/spec"
)

func (w *world) leavesOut(want string) {
	w.t.Helper()
	notes, err := w.leftOut(w.last())
	must(w.t, err)
	var paths []string
	for _, n := range notes {
		paths = append(paths, n.Path)
	}
	if got := strings.Join(paths, " "); got != want {
		w.t.Fatalf("left out %q, want %q", got, want)
	}
}

func TestCredentialsAreNeverCopied(t *testing.T) {
	w := newWorld(t, `mkdir .ssh; for f in .env .ssh/x id_rsa; do echo hunter2 > $f; done; echo 'PRIVATE KEY hunter2' > a.pem
		(cat a.pem; head -c 300000 /dev/zero) > big.key; echo certificate > ca.pem; ln -s .env link`)
	w.call("cat a.pem >> ca.pem; echo > other")
	w.leavesOut(".env .ssh a.pem big.key ca.pem id_rsa")
	w.undo(Request{To: "1", Force: true})
	w.end()
	w.prints("grep -rl certificate ../store; ! grep -rl hunter2 ../store; grep -c hunter2 .env ca.pem", "../store/pack\n.env:1\nca.pem:1")
}

func TestIgnoresAgreeWithGit(t *testing.T) {
	w := newWorld(t, `git init -q; mkdir -p build/in src/gen sub; printf 'build/\n*.log\n!keep.log\n/top\nconfig\n' > .gitignore
		printf 'gen\n!x.log\n' > src/.gitignore; echo local > .git/info/exclude; git init -q sub
		touch build/in/forced build/out a.log keep.log top local src/top src/x.log src/y.log src/gen/z sub/own.log
		git add -f build/in/forced`)
	w.call("true")
	w.leavesOut(w.host(`git status --short --ignored | sed -n 's/^!! //p' | sed 's,/$,,' | xargs`))
}

func TestEditingIgnoreRulesDropsNothing(t *testing.T) {
	w := newWorld(t, "mkdir d; echo 1 > d/a; echo junk > .gitignore; echo 1 > junk")
	w.call("echo '*' > .gitignore; echo '*' > d/.gitignore")
	w.call("echo 2 > d/a; echo 2 > junk")
	w.reopen()
	if d, _ := w.diff(DiffRequest{}); d.Counts != (Counts{Added: 1, Changed: 2}) {
		t.Errorf("got %+v", d)
	}
	// A later session goes by the new rules, but still saves what it replaces.
	w.call("true")
	w.undo(Request{To: "1"})
	w.prints("cat d/a junk .gitignore", "1\n2\njunk")
	w.undo(Request{})
	w.prints("cat d/a", "2")
}

func TestHostEditWhileLeftOutIsAConflict(t *testing.T) {
	w := newWorld(t, "mkdir d; echo 1 > d/a; echo 1 > d/b; echo 1 > grows")
	w.policy.Checkpoints.MaxFileBytes = 100
	w.reopen()
	w.call("echo d > .gitignore; echo 2 > d/a; echo 2 > d/b")
	w.reopen()
	w.call("seq 100 > grows")
	w.host("echo mine > d/a; echo mine > grows")
	w.refused(Request{}, spec.UndoConflict)
	if got := w.refused(Request{To: "1"}, spec.UndoConflict).Conflicts; len(got) != 2 || got[0].Path != "d/a" {
		t.Errorf("conflicts: %v", got)
	}
	w.undo(Request{To: "1", Force: true})
	w.prints("cat d/* grows", "1\n1\n1")
	w.undo(Request{})
	w.prints("cat d/* grows", "mine\n2\nmine")
}

func TestPolicyAdjustsFilter(t *testing.T) {
	w := newWorld(t, "mkdir -p out/keep data; echo out > .gitignore; touch out/x out/keep/y data/z; seq 100 > large; echo 1 > grows; mkfifo pipe")
	w.policy.Checkpoints.Include, w.policy.Checkpoints.Exclude, w.policy.Checkpoints.MaxFileBytes = []string{"out/keep/"}, []string{"data/"}, 100
	w.reopen()
	if got := w.call("seq 100 > grows").Notices; len(got) != 1 || !strings.Contains(got[0].Message, `"grows"`) {
		t.Errorf("notices: %v", got)
	}
	w.leavesOut("data grows large pipe out/x")
	w.refused(Request{}, spec.UndoConflict)
	w.undo(Request{Force: true})
	w.call("rm -r out large")
	if got := fmt.Sprint(w.refused(Request{}, spec.UndoConflict).Conflicts); !strings.Contains(got, "large no copy is kept") || !strings.Contains(got, "out/x") {
		t.Errorf("conflicts: %s", got)
	}
	w.undo(Request{Force: true})
	w.prints("cat grows; find out -type f", "1\nout/keep/y")
}

func TestWritesWithoutTheirOwnEvent(t *testing.T) {
	w := newWorld(t, "echo junk > .gitignore; echo 1 > a; ln a junk; echo 1 > b; echo 1 > mapped")
	if w.call("echo 2 > junk").ID == 0 {
		t.Error("a write through an ignored hard link went unseen")
	}
	w.call("ln b c; echo 2 > c")
	if got := w.last().Counts; got != (Counts{Added: 1, Changed: 1}) {
		t.Errorf("a write through a new hard link: %+v", got)
	}
	w.during(Call{}, func() {
		f, err := os.OpenFile(w.dir+"/mapped", os.O_RDWR, 0)
		must(t, err)
		page, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
		must(t, err)
		f.Close()
		page[0] = '2'
		must(t, unix.Munmap(page))
	})
	w.undo(Request{})
	w.prints("cat mapped b", "1\n2")
}

func TestLaterSessionStoresOnlyWhatChanged(t *testing.T) {
	w := newWorld(t, "head -c 1000000 /dev/urandom > big; for i in $(seq 200); do seq $i 999 > f$i; done; sleep 0.1")
	w.call("true")
	before := w.bytes()
	w.reopen()
	w.call("true")
	if w.causes() != "start" || w.uncached != 0 {
		t.Errorf("an idle session left %q and read %d files", w.causes(), w.uncached)
	}
	w.call("echo > f1; touch big")
	if after := w.bytes(); after-before > 20000 || w.causes() != "start start call" {
		t.Errorf("stored %d bytes in %q", after-before, w.causes())
	}
}

func TestRetentionAndTheCap(t *testing.T) {
	w := newWorld(t, "echo first > a")
	w.policy.Checkpoints.Keep, w.policy.Checkpoints.MaxBytes = 5, 2<<20
	w.reopen()
	w.call("echo named > a")
	_, _, err := w.Mark(t.Context(), "good", Call{}, nil)
	must(t, err)
	for i := range 30 {
		if got := w.call(fmt.Sprintf("head -c %d /dev/urandom > a", 100000+i%2*170000)); len(got.Notices) > 0 {
			t.Fatal(got.Notices)
		}
	}
	if got := w.call("head -c 3000000 /dev/urandom > huge").Notices; len(got) != 1 {
		t.Errorf("notices: %v", got)
	}
	w.reopen()
	if records := w.listed(); len(records) > 7 {
		t.Errorf("%d are kept", len(records))
	}
	w.host("test $(du -sb ../store | cut -f1) -lt 2200000")
	// What was dropped may have held the user's edits.
	w.refused(Request{To: "good"}, spec.UndoConflict)
	w.undo(Request{To: "1", Force: true})
	w.prints("cat a", "first")
	w.undo(Request{To: "good", Force: true})
	w.prints("cat a", "named")
}
