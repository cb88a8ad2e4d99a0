package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"realm/shim/internal/statedir"
	"realm/shim/tool"
	"realm/spec"
)

// shimProcess is a pidfd, which cannot come to mean another process. It is -1
// where the workspace has no shim.
type shimProcess int

// openShim trusts the pid in the lock only if the lock is still held after the
// pidfd has been opened, and the process is a shim of this state folder. On a
// shared home, the lock may be held from another machine or pid namespace.
func (t Target) openShim() shimProcess {
	pid, _ := t.holder(t.Key())
	if pid == 0 {
		return -1
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1
	}
	if still, _ := t.holder(t.Key()); still != pid || !t.isShim(pid) {
		unix.Close(fd)
		return -1
	}
	return shimProcess(fd)
}

func (t Target) isShim(pid int) bool {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	args := strings.Split(string(line), "\x00")
	return len(args) > 3 && args[1] == "serve" && spec.Resolve(args[2]) == spec.Resolve(t.StateDir) && args[3] == t.Workspace
}

func (p shimProcess) close() { unix.Close(int(p)) }

func (p shimProcess) signal(s unix.Signal) { _ = unix.PidfdSendSignal(int(p), s, nil, 0) }

// await reports whether the process exited before ctx's deadline.
func (p shimProcess) await(ctx context.Context) bool {
	deadline, _ := ctx.Deadline()
	for p >= 0 {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(p), Events: unix.POLLIN}}, max(0, int(time.Until(deadline).Milliseconds())))
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
	return true
}

// Down ends the workspace's session and waits until it is gone, killing a shim
// that overruns its teardown. It reports whether there was a session.
func (t Target) Down(ctx context.Context) (bool, error) {
	shim := t.openShim()
	defer shim.close()
	graceful, cancel := context.WithTimeout(ctx, teardownWait)
	defer cancel()
	if c, err := t.Connect(); err == nil {
		_, _ = c.Destroy(graceful)
		c.hangUp()
	} else if pid, _ := t.holder(t.Key()); pid != 0 && shim < 0 && t.awaitRelease(ctx) != nil {
		return false, spec.Errorf(spec.ShimUnreachable, "the session of %s runs on another machine or in another container that shares %s", t, t.StateDir).
			WithHint("end it there, or give this one its own --state-dir")
	} else {
		shim.signal(unix.SIGTERM)
	}
	if !shim.await(graceful) {
		shim.signal(unix.SIGKILL)
		killed, cancel := context.WithTimeout(ctx, teardownWait)
		defer cancel()
		if !shim.await(killed) {
			return true, spec.Errorf(spec.ShimUnreachable, "the shim outlived SIGKILL").WithHint("look for a hung file system under the workspace or the state folder")
		}
	}
	t.awaitClearing(t.Key())
	return shim >= 0, t.reap(ctx)
}

// reap has realm-shim clear away what a killed session left, if anything.
func (t Target) reap(ctx context.Context) error {
	if _, held := t.holder(t.Key()); held || !slices.Contains(t.dir().Keys(), t.Key()) {
		return nil
	}
	binary, err := t.ShimBinary()
	if err != nil {
		return err
	}
	reaper := exec.CommandContext(ctx, binary, "reap", t.StateDir)
	reaper.Stderr = os.Stderr
	if err := reaper.Run(); err != nil {
		return spec.Errorf(spec.StateUnusable, "cannot clear away the session: %w", err)
	}
	return nil
}

// Sessions describes every live session in the state folder, by workspace.
func (t Target) Sessions(ctx context.Context) []tool.Status {
	var records []statedir.Record
	_ = t.dir().Exclusively(func() error {
		records = t.dir().LiveRecords()
		return nil
	})
	sessions := []tool.Status{}
	for _, r := range records {
		t.Workspace, t.Fork = cmp.Or(r.Origin, r.WorkspaceRoot), r.Fork
		status, err := t.ask(ctx)
		if err != nil {
			// A shim that does not answer is still worth listing.
			status = tool.Status{State: r.State, Reason: "the shim does not answer", SessionID: r.SessionID, RealmID: r.RealmID, WorkspaceRoot: t.Workspace, Fork: t.Fork}
			if status.ShimPid, _ = t.holder(t.Key()); status.ShimPid == 0 {
				continue
			}
		}
		sessions = append(sessions, status)
	}
	slices.SortFunc(sessions, func(a, b tool.Status) int {
		return cmp.Or(cmp.Compare(a.WorkspaceRoot, b.WorkspaceRoot), cmp.Compare(a.Fork, b.Fork))
	})
	return sessions
}

func (t Target) ask(ctx context.Context) (tool.Status, error) {
	c, err := t.Connect()
	if err != nil {
		return tool.Status{}, err
	}
	defer c.hangUp()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return c.Status(ctx)
}
