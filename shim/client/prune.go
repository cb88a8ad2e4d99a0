package client

import (
	"errors"
	"os"
	"strings"
)

// Prune says what to free. The zero value frees the caches in every private home.
type Prune struct {
	// OnlyThis keeps to the target's workspace.
	OnlyThis bool
	// Home removes all of a private home, with the logins and programs in it.
	Home   bool
	DryRun bool
}

// Pruned is the outcome for one private home.
type Pruned struct {
	WorkspaceRoot string `json:"workspaceRoot"`
	// Fork is set for the home of one of the workspace's forks.
	Fork  string `json:"fork,omitempty"`
	Bytes int64  `json:"bytes"`
	// Live says that the home was left alone, because its session runs.
	Live bool `json:"live"`
}

// Prune frees disk space in private homes. It tries each whatever became of
// the others.
func (t Target) Prune(p Prune) ([]Pruned, error) {
	dir := t.dir()
	all := []Pruned{}
	if len(dir.Homes()) == 0 {
		return all, nil
	}
	if err := dir.Prepare(); err != nil {
		return all, err
	}
	var errs []error
	for _, key := range dir.Homes() {
		if p.OnlyThis && key != t.Key() {
			continue
		}
		t.awaitClearing(key)
		var lock *os.File
		err := dir.Exclusively(func() (err error) {
			lock, err = dir.TryLock(key)
			return err
		})
		pruned := Pruned{Live: lock == nil && err == nil}
		pruned.WorkspaceRoot, pruned.Fork, _ = strings.Cut(dir.HomeOf(key), "\x00")
		if lock != nil {
			pruned.Bytes, err = dir.PruneHome(key, p.Home, p.DryRun)
			err = errors.Join(err, dir.Unlock(key, lock))
		}
		all, errs = append(all, pruned), append(errs, err)
	}
	return all, errors.Join(errs...)
}
