package integration

import (
	"errors"
	"io"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// join adds a line to the file "ran", with the session's opening in the same round trip.
func join(t *testing.T, target client.Target) error {
	c, err := target.Connect()
	rig.Must(t, err)
	defer c.Leave()
	params := tool.ExecParams{Argv: []string{"sh", "-c", "echo once >>ran"}}
	process, err := c.Exec(t.Context(), client.Command{ExecParams: params, Join: true})
	if err == nil {
		_, err = process.Wait()
	}
	return err
}

func TestAJoinRunsItsCommandOnlyInASessionThatNeedsNoOpening(t *testing.T) {
	t.Parallel()
	r := rig.New(t, unix.Geteuid())
	declined := func(what string, target client.Target) {
		t.Helper()
		if err := join(t, target); !errors.Is(err, client.ErrNotJoined) || r.Exists("ran") {
			t.Fatalf("%s: error %v, ran %v", what, err, r.Exists("ran"))
		}
	}
	bound, err := r.Target().Bind(t.Context())
	rig.Must(t, err)
	defer bound.Close()
	declined("a session with no sandbox yet", r.Target())
	r.Ctl("exec", "--", "true").OK()

	r.Ctl("up").OK()
	other, err := client.Options{Workspace: r.Workspace, StateDir: r.State, Policy: r.Write(r.Home+"/other.json", r.Read(r.Policy))}.Resolve()
	rig.Must(t, err)
	declined("a session under another policy", other)
	r.Ctl("exec", "--policy", other.Policy, "--", "touch", "ran").Refused(spec.PolicyDenied)

	if err := join(t, r.Target()); err != nil || r.Read("ran") != "once\n" {
		t.Fatalf("a lasting session: error %v", err)
	}
	c, err := r.Target().Connect()
	rig.Must(t, err)
	defer c.Leave()
	// This program's version is not the shim's.
	if _, err := c.Exec(t.Context(), client.Command{Join: true}); !strings.Contains(spec.Classify(err, spec.Internal).Hint, "the session runs version") {
		t.Errorf("a command with no arguments gives %+v", err)
	}
	r.Ctl("history").OK().Says("echo once")
}

func TestAJoinKeepsASessionUntilItIsTheLastToLeave(t *testing.T) {
	t.Parallel()
	r := rig.New(t, unix.Geteuid())
	first := openClient(t, r, client.Attached)
	c, err := r.Target().Connect()
	rig.Must(t, err)
	defer c.Close()
	input, feed := io.Pipe()
	process, err := c.Exec(t.Context(), client.Command{ExecParams: tool.ExecParams{Argv: []string{"cat"}}, Input: input, Join: true})
	rig.Must(t, err)
	rig.Must(t, first.Close())
	_, err = io.WriteString(feed, "still here")
	rig.Must(t, errors.Join(err, feed.Close()))
	if result, err := process.Wait(); err != nil || result.Stdout != "still here" {
		t.Fatalf("got %+v and %v", result, err)
	}
	if rig.Must(t, c.Close()); rig.Alive(first.Opened().ShimPid) {
		t.Error("the shim outlived its last client")
	}
}

func TestAStoppedShimDoesNotRunTheCommandOfAClientThatHasGone(t *testing.T) {
	t.Parallel()
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Ctl("up").OK()
		shim := r.Status().ShimPid
		rig.Must(t, unix.Kill(shim, unix.SIGSTOP))
		defer unix.Kill(shim, unix.SIGCONT) //nolint:errcheck // The rig's clean-up reports a shim that stays.
		// The shim reads each call and its client's end at about the same time, so one would often pass by luck.
		r.Host(`for i in $(seq 30); do timeout -s KILL 1 realmctl exec -- touch abandoned & done; wait`).OK()
		r.Host(`timeout --preserve-status -s TERM 1 realmctl exec -- touch abandoned`).Exits(143)
		rig.Must(t, unix.Kill(shim, unix.SIGCONT))
		r.Ctl("exec", "--", "touch", "awaited").OK()
		r.Ctl("audit", "--json").OK().Says("awaited").Omits("abandoned")
	})
}
