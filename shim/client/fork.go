package client

import (
	"context"
	"errors"
	"os"

	"realm/shim/tool"
	"realm/spec"
)

// Forks lists the workspace's forks from their records alone, oldest first.
// The fork_status tool compares one with the workspace.
func (t Target) Forks() []tool.Fork {
	forks := []tool.Fork{}
	for _, f := range t.dir().Forks(t.Workspace) {
		forks = append(forks, uncompared(f.Public()))
	}
	return forks
}

// uncompared keeps a fork's lists from being null in JSON.
func uncompared(f tool.Fork) tool.Fork {
	f.Conflicts, f.LeftOut = []tool.LeftOut{}, []tool.LeftOut{}
	return f
}

// PruneForks frees what a killed making or dropping of a fork left, and returns
// the space that it took. It lists the forks whose workspace is gone, and keeps them.
func (t Target) PruneForks(p Prune) (orphans []tool.Fork, bytes int64, err error) {
	only := ""
	if p.OnlyThis {
		only = t.Workspace
	}
	orphans = []tool.Fork{}
	for _, f := range t.dir().Forks(only) {
		if _, err := os.Stat(f.Workspace); errors.Is(err, os.ErrNotExist) {
			orphans = append(orphans, uncompared(f.Public()))
		}
	}
	bytes, err = t.dir().ClearForkLeftovers(only, p.DryRun)
	return orphans, bytes, err
}

// DropFork ends the session of the target's fork, and removes the fork with its
// home and history. check, unless nil, can refuse. It runs first, so that a
// refusal ends no session, and again once no command can change the fork.
func (t Target) DropFork(ctx context.Context, check func() error) error {
	dir := t.dir()
	f, err := dir.Fork(t.Workspace, t.Fork)
	if err != nil {
		return err
	}
	held, err := f.Lock()
	if err != nil {
		return err
	}
	defer held.Close()
	if pid, _ := t.holder(t.Key()); pid != 0 && check != nil {
		if err := check(); err != nil {
			return err
		}
	}
	lock, err := t.takeOver(ctx)
	if err != nil {
		return err
	}
	if check != nil {
		err = check()
	}
	if err == nil {
		err = dir.RemoveFork(f)
	}
	return errors.Join(err, dir.Unlock(t.Key(), lock))
}

// takeOver ends the target's session and takes its lock.
func (t Target) takeOver(ctx context.Context) (lock *os.File, err error) {
	// Each round lost is a client that started another, or a shim that cleared away a dead one.
	for range 20 {
		if _, err = t.Down(ctx); err == nil {
			err = t.dir().Exclusively(func() (err error) {
				lock, err = t.dir().TryLock(t.Key())
				return err
			})
		}
		if pid, _ := t.holder(t.Key()); err == nil && lock == nil && pid == 0 {
			err = t.awaitRelease(ctx)
		}
		if lock != nil || err != nil {
			return lock, err
		}
	}
	return nil, spec.Errorf(spec.LockConflict, "something keeps starting a session in the fork %s", t.Fork).WithHint("stop the agent that works in it")
}
