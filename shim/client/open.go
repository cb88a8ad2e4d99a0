package client

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"realm/shim/internal/lite"
	"realm/shim/internal/statedir"
	"realm/shim/tool"
	"realm/spec"
)

// Lifetime says when a session that Open starts will end.
type Lifetime int

const (
	// Attached ends it with its last attached client.
	Attached Lifetime = iota
	// OneCommand is Attached, and with no policy file at all grants the
	// workspace alone, fail-closed.
	OneCommand
	// Lingering keeps it until Down or the idle timeout.
	Lingering
	// Persistent is Lingering, and makes a session that is already there so too.
	Persistent
)

// teardownWait is a little over the time that a shim allows its own teardown.
const teardownWait = 6 * time.Second

// Open attaches to the workspace's session, starting it if need be, and waits
// for its sandbox. A sandbox that fails to start is no error, since the
// session still serves status, retry and file tools: see Client.StartError.
func (t Target) Open(ctx context.Context, life Lifetime) (*Client, error) {
	return t.open(ctx, life, true)
}

// Bind is Open for tools that need no sandbox. It starts none, and a session
// that it has to make is as for OneCommand.
func (t Target) Bind(ctx context.Context) (*Client, error) { return t.open(ctx, OneCommand, false) }

func (t Target) createRequest(life Lifetime) *lite.CreateRequest {
	return &lite.CreateRequest{PolicyPath: t.Policy, PolicyMustMatch: t.options.Policy != "", GrantWithoutPolicy: life == OneCommand, Attach: true}
}

func (t Target) open(ctx context.Context, life Lifetime, start bool) (*Client, error) {
	request := t.createRequest(life)
	request.ClientBinary, _ = os.Executable()
	// Each round lost is a session that ended as this client arrived.
	const rounds = 20
	for round := 1; ; round++ {
		c, spawned, err := t.reach(ctx)
		if err != nil {
			return nil, err
		}
		request.Persistent = life == Persistent || life == Lingering && spawned
		if err = c.join(ctx, request, start); err == nil {
			return c, nil
		}
		c.hangUp()
		switch code := spec.CodeOf(err); {
		case code == spec.ShimUnreachable && spawned:
			return nil, spec.Errorf(spec.SandboxStartFailed, "realm-shim exited while starting").WithHint("see %s", t.dir().Log(t.Key()))
		case round == rounds || code != spec.ShimUnreachable && code != spec.RealmStopping:
			return nil, err
		case code == spec.RealmStopping:
			if err := t.awaitRelease(ctx); err != nil {
				return nil, err
			}
		}
	}
}

func (c *Client) join(ctx context.Context, request *lite.CreateRequest, start bool) error {
	status, err := c.ask(ctx, "Create", request)
	if err != nil {
		return err
	}
	if status.State == tool.Connecting && start {
		status, err = c.Start(ctx)
	}
	if c.opened = status; status.State == tool.Error || status.State == tool.Degraded {
		c.startErr, err = err, nil
	}
	return err
}

// Connect reaches the workspace's session without attaching to it. It fails
// with RealmUnbound where there is none.
func (t Target) Connect() (*Client, error) {
	conn, err := t.dir().Dial(t.Key())
	if err != nil {
		return nil, err
	}
	if conn != nil {
		return newClient(t, conn), nil
	}
	if pid, _ := t.holder(t.Key()); pid != 0 {
		// It may have been binding its socket, which it does under the lock.
		if conn, _ = t.dir().Dial(t.Key()); conn != nil {
			return newClient(t, conn), nil
		}
		// Or it has finished meanwhile.
		if pid, _ = t.holder(t.Key()); pid != 0 {
			return nil, errNoSocket(pid)
		}
	}
	return nil, spec.Errorf(spec.RealmUnbound, "%s has no session", t)
}

func errNoSocket(pid int) error {
	return spec.Errorf(spec.ShimUnreachable, "the workspace's shim (pid %d) is running but does not answer on its socket", pid)
}

// reach connects to the workspace's shim, spawning one if none lives.
func (t Target) reach(ctx context.Context) (c *Client, spawned bool, err error) {
	dir, key := t.dir(), t.Key()
	conn, err := dir.Dial(key)
	for conn == nil && err == nil {
		if err := t.checkPlace(); err != nil {
			return nil, false, err
		}
		err = dir.Exclusively(func() error {
			lock, err := dir.TryLock(key)
			if spawned = lock != nil; spawned {
				conn, err = t.spawn(lock)
			} else if err == nil {
				conn, err = dir.Dial(key)
			}
			return err
		})
		if conn == nil && err == nil {
			err = t.awaitRelease(ctx)
		}
	}
	if err != nil {
		return nil, false, err
	}
	return newClient(t, conn), spawned, nil
}

// checkPlace runs before the state folder is made, so that a refusal leaves
// nothing in a workspace that would have held it.
func (t Target) checkPlace() error {
	if t.Fork != "" {
		if _, err := t.dir().Fork(t.Workspace, t.Fork); err != nil {
			return err
		}
	} else if info, err := os.Stat(t.Workspace); err != nil || !info.IsDir() {
		return spec.Errorf(spec.WorkspaceInvalid, "%s is not a folder", t.Workspace)
	}
	if err := spec.Reserve(t.Policy, t.StateDir).CheckWorkspace(t.Workspace); err != nil {
		return err
	}
	return t.dir().Prepare()
}

func (t Target) awaitRelease(ctx context.Context) error {
	select {
	case <-t.dir().Released(t.Key()):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(teardownWait):
		pid, _ := t.holder(t.Key())
		return errNoSocket(pid)
	}
}

// awaitClearing waits if a workspace's lock is held only to clear away a session that is over.
func (t Target) awaitClearing(key string) {
	if pid, held := t.holder(key); held && pid == 0 {
		select {
		case <-t.dir().Released(key):
		case <-time.After(teardownWait):
		}
	}
}

// spawn hands the lock and a bound socket to a new shim. It connects first, so
// the shim always has one client whose leaving it will notice.
func (t Target) spawn(lock *os.File) (conn *net.UnixConn, err error) {
	dir, key := t.dir(), t.Key()
	defer func() {
		if err != nil {
			err = errors.Join(err, dir.Unlock(key, lock))
		}
		lock.Close()
	}()
	binary, err := t.ShimBinary()
	if err != nil {
		return nil, err
	}
	log, err := dir.OpenLog(key)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer nothing.Close()
	listener, err := dir.Listen(key)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if conn, err = dir.Dial(key); err != nil {
		return nil, err
	}
	args := append([]string{binary, "serve", t.StateDir, t.Workspace}, t.hosted...)
	if t.Fork != "" {
		args = append(args, t.Fork)
	}
	// Not os/exec, which first starts another process to see whether pidfds work.
	pid, err := syscall.ForkExec(binary, args, &syscall.ProcAttr{
		Dir: "/", Env: os.Environ(), Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{nothing.Fd(), log.Fd(), log.Fd(), lock.Fd(), listener.Fd()},
	})
	if err != nil {
		conn.Close()
		return nil, spec.Errorf(spec.SandboxStartFailed, "cannot run realm-shim: %w", err)
	}
	go func() {
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = unix.Wait4(pid, nil, 0, nil)
		}
	}()
	if err := statedir.SetHolder(lock, pid); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
