package checkpoint

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"realm/spec"
)

const (
	crashBefore = `mkdir -p d/e .git/refs .git/objects/ab; echo 1 > d/e/f; echo 2 > g; ln -s g l; echo 3 > .git/refs/main
		echo 4 > .git/objects/ab/c; echo 8 > big; truncate -s 300000 big`
	crashChange = `rm -r d g l .git/objects; echo 5 > d; mkdir -m 555 g; echo 6 > .git/refs/main; echo 7 > new; echo 9 > big; truncate -s 300000 big`
)

// interruptible runs what is to be cut short, and calls interrupt at step n.
func (w *world) interruptible(what string, n int64, interrupt func() error) (err error) {
	var span *Span
	if what == "checkpoint" {
		span, _, err = w.BeginUngated(w.t.Context(), Origin{}, nil)
		must(w.t, err)
		w.host(crashChange)
	}
	var steps atomic.Int64
	w.beforeWrite(func() error {
		if steps.Add(1) >= n {
			return interrupt()
		}
		return nil
	})
	defer w.beforeWrite(nil)
	switch what {
	case "first":
		_, _, err = w.Mark(w.t.Context(), "", Call{}, nil)
	case "checkpoint":
		_, err = span.End(nil)
	case "rewrite":
		unlock := w.lock()
		w.shrink(100000, 0)
		unlock()
	case "undo":
		_, err = w.Undo(w.t.Context(), Request{})
	}
	if err == nil && steps.Load() >= n {
		return unix.ENOSPC
	}
	return err
}

// TestMain is also the process that gets killed.
func TestMain(m *testing.M) {
	if base := os.Getenv("REALM_TEST_VICTIM"); base == "" {
		os.Exit(m.Run())
	}
	testing.Main(func(string, string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "victim", F: func(t *testing.T) {
		w := worldAt(t, os.Getenv("REALM_TEST_VICTIM"))
		n, err := strconv.ParseInt(os.Getenv("REALM_TEST_STEP"), 10, 64)
		must(t, err)
		w.reopen()
		must(t, w.interruptible(os.Getenv("REALM_TEST_WHAT"), n, func() error {
			_ = unix.Kill(os.Getpid(), unix.SIGKILL)
			select {}
		}))
	}}}, nil, nil)
}

func kill(w *world, what string, n int64) (interrupted bool) {
	w.end()
	victim := exec.Command(os.Args[0])
	victim.Env = append(os.Environ(), "REALM_TEST_VICTIM="+w.base, "REALM_TEST_WHAT="+what, "REALM_TEST_STEP="+strconv.FormatInt(n, 10))
	out, err := victim.CombinedOutput()
	if err != nil && victim.ProcessState.ExitCode() != -1 {
		w.t.Fatalf("step %d: %v\n%s", n, err, out)
	}
	w.reopen()
	return err != nil
}

func fillDisk(w *world, what string, n int64) (interrupted bool) {
	err := w.interruptible(what, n, func() error { return unix.ENOSPC })
	if err != nil && !errors.Is(err, unix.ENOSPC) && spec.CodeOf(err) != spec.CheckpointFailed {
		w.t.Fatalf("step %d: %v", n, err)
	}
	return err != nil
}

func TestEveryStepCanBeInterrupted(t *testing.T) {
	for how, interrupt := range map[string]func(*world, string, int64) bool{"kill": kill, "full disk": fillDisk} {
		for _, what := range []string{"first", "checkpoint", "rewrite", "undo"} {
			t.Run(how+"/"+what, func(t *testing.T) {
				t.Parallel()
				n, stride := int64(1), int64(1)
				// An undo has many steps. In the short run a kill takes the even ones, and a full disk the odd.
				if what == "undo" && os.Getenv("REALM_LONG") == "" {
					if stride = 2; how == "kill" {
						n = 2
					}
				}
				for survives(t, what, n, interrupt) {
					n += stride
				}
				if n < 6 {
					t.Errorf("only %d steps", n)
				}
			})
		}
	}
}

func survives(t *testing.T, what string, n int64, interrupt func(*world, string, int64) bool) (interrupted bool) {
	w := newWorld(t, crashBefore)
	defer w.end()
	before := w.state()
	switch what {
	case "rewrite":
		w.call("head -c 300000 /dev/urandom > garbage")
		w.call("rm garbage")
		w.call("echo > garbage")
		w.call("rm garbage")
		fallthrough
	case "undo":
		w.call(crashChange)
	}
	interrupted = interrupt(w, what, n)
	if what == "first" {
		w.call(crashChange)
	}
	// An undo that got as far as its last checkpoint is complete.
	if last := w.last(); last.Cause != ByUndo || last.Unfinished {
		plan, err := w.Undo(t.Context(), Request{DryRun: true})
		must(t, err)
		w.undo(Request{Confirm: plan.Token})
	}
	w.is(before)
	w.reopen()
	for _, r := range w.listed() {
		w.diff(DiffRequest{From: strconv.Itoa(r.ID)})
	}
	return interrupted
}

func TestDamageIsReportedAndNotRestored(t *testing.T) {
	w := newWorld(t, "echo precious > a")
	w.call("echo other > a")
	w.host("sed -i s/precious/Precious/ ../store/pack")
	w.reopen()
	w.refused(Request{}, spec.IOFailed)

	w.end()
	w.host("cp ../store/pack ../good; printf X | dd of=../store/pack bs=1 seek=33 conv=notrunc")
	for _, next := range []string{"sed '1s/ 2/ 3/' ../good > ../store/pack", ""} {
		size := w.host("wc -c < ../store/pack")
		if _, err := Open(nil, Options{Dir: w.base + "/store"}); spec.CodeOf(err) != spec.CheckpointFailed {
			t.Fatalf("got %v", err)
		}
		w.prints("wc -c < ../store/pack", size)
		w.host(next)
	}
}
