package integration

import (
	"bufio"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"realm/integration/internal/rig"
	"realm/shim/tool"
	"realm/spec"
)

func expectLine(t testing.TB, out *bufio.Reader, want string) {
	t.Helper()
	if line, err := out.ReadString('\n'); strings.TrimSpace(line) != want {
		t.Fatalf("want the line %q, got %q (%v)", want, line, err)
	}
}

func TestExitStatuses(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Write("plain.txt", "not a program")
		r.Inside("exit 42").Exits(42)
		r.Inside("kill -TERM $$").Exits(143)
		r.Ctl("exec", "--", "./plain.txt").Exits(126).Says("permission denied")
		r.Ctl("exec", "--", "no-such-program").Exits(127).Says("not found")
		r.Ctl("exec", "--timeout", "50ms", "--", "sleep", "300").Exits(124).Refused(spec.ToolTimeout)
		r.Ctl("exec").Exits(125).Says("hint:")
		r.Ctl("status", "extra").Exits(2)
		r.Ctl("policy", "chekc").Exits(2)
		r.Ctl("no-such-command").Exits(2)
		var result tool.ExecResult
		r.Ctl("exec", "--json", "--", "sh", "-c", "echo out; echo err >&2; exit 3").Exits(3).JSON(&result)
		if result.ExitCode != 3 || result.Stdout != "out\n" || result.Stderr != "err\n" {
			t.Errorf("%+v", result)
		}
	})
}

func TestStreamsAndArgumentsAreBinaryClean(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		data := make([]byte, 5<<20)
		_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
		if got := r.Feed(string(data), "exec", "--", "tee", "/dev/stderr").OK(); got.Stdout != string(data) || got.Stderr != string(data) {
			t.Errorf("got %d and %d other bytes", len(got.Stdout), len(got.Stderr))
		}
		r.Ctl("exec", "--", "printf", "%s|", "\xff\xfe", "", "--json", "a b\n").Prints("\xff\xfe||--json|a b\n|")
		r.Host(`realmctl exec -- sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1`).Prints("1\n2\n3")
		r.Host(`{ realmctl exec -- yes; echo $? >&2; } | head -1`).Prints("y").Says("141")
	})
}

func TestExecFollowsTheSubfolder(t *testing.T) {
	rig.Each(t, func(_ *testing.T, r *rig.Rig) {
		r.Host("git init -q").OK()
		r.Dir = r.Mkdir("a/b")
		r.Ctl("exec", "--", "pwd").Prints(r.Dir)
		r.Ctl("status").Says(r.Workspace + "\n")
	})
}

func TestSignalsAreForwarded(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1} {
			command := r.Command("realmctl", "exec", "--", "sh", "-c", `trap "exit 7" TERM QUIT USR1; echo ready; while :; do sleep 0.05; done`)
			expectLine(t, r.Start(command), "ready")
			rig.Must(t, command.Process.Signal(signal))
			if _ = command.Wait(); command.ProcessState.ExitCode() != 7 {
				t.Errorf("%v: %v", signal, command.ProcessState)
			}
		}
	})
}

func TestExecInJSONStillHasStdinAndSignals(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Feed("given", "exec", "--json", "--", "cat").OK().Says(`"stdout":"given"`)
		r.Ctl("exec", "--json", "--timeout", "2s", "--", "sh", "-c", "echo so far; sleep 60").Exits(124).Says(`"exitCode":137`)

		var out strings.Builder
		command := r.Command("realmctl", "exec", "--json", "--", "sh", "-c", `trap "echo trapped; exit 7" TERM; touch ready; while :; do sleep 0.05; done`)
		command.Stdout = &out
		rig.Must(t, command.Start())
		rig.Eventually(t, "the command runs", func() bool { return r.Exists("ready") })
		rig.Must(t, command.Process.Signal(syscall.SIGTERM))
		if _ = command.Wait(); command.ProcessState.ExitCode() != 7 || !strings.Contains(out.String(), `"stdout":"trapped`) {
			t.Errorf("%v: %s", command.ProcessState, &out)
		}
	})
}

func TestTimeoutAndKilledClientEndTheTree(t *testing.T) {
	const tree = `trap "" TERM; (setsid sleep 301; :) & sleep 301 & echo ready; sleep 301`
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside("sleep 302 &").OK()
		onlyBystander := func() bool { return len(r.Processes()) == 3 }
		r.Ctl("exec", "--timeout", "1s", "--", "sh", "-c", tree).Exits(124)
		rig.Eventually(t, "the timed-out tree has ended", onlyBystander)

		command := r.Command("realmctl", "exec", "--", "sh", "-c", tree)
		expectLine(t, r.Start(command), "ready")
		if onlyBystander() {
			t.Fatal("the tree is not seen")
		}
		rig.Must(t, command.Process.Kill())
		rig.Eventually(t, "the killed client's tree has ended", onlyBystander)
	})
}

func TestBackgroundChildDoesNotDelayTheExit(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		// The child ends only once the command that started it has returned.
		r.Inside(`(until [ -e /tmp/go ]; do sleep 0.05; done; seq 100000; touch survived) & echo started`).Prints("started")
		r.Inside("touch /tmp/go").OK()
		rig.Eventually(t, "the child has outlived its writes", func() bool { return r.Exists("survived") })
	})
}

func TestStalledReaderLosesNothing(t *testing.T) {
	const size = 1 << 30
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Inside("true").OK()
		shim := r.Status().ShimPid
		before := rig.MemoryKiB(t, shim, "Anonymous")
		command := r.Command("realmctl", "exec", "--", "head", "-c", "1G", "/dev/zero")
		out := r.Start(command)
		head, err := io.CopyN(io.Discard, out, size/2)
		rig.Must(t, err)
		time.Sleep(5 * time.Second)
		if grown := rig.MemoryKiB(t, shim, "Anonymous") - before; grown > 8<<10 {
			t.Errorf("the shim grew by %d KiB", grown)
		}
		tail, err := io.Copy(io.Discard, out)
		if rig.Must(t, err); head+tail != size {
			t.Errorf("got %d bytes", head+tail)
		}
		rig.Must(t, command.Wait())
	})
}
