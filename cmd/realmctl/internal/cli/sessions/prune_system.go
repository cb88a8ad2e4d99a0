package sessions

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/cmd/realmctl/internal/devcontainer"
	"realm/internal/dirlock"
	"realm/internal/packages"
	"realm/shim/client"
	"realm/spec"
)

// pruneSystems frees what `packages` and the builds of dev containers keep for
// their next run. No session uses any of it.
func (r *pruneReport) pruneSystems(target client.Target, p client.Prune) error {
	var packageErr, buildErr error
	r.PackageBytes, packageErr = freeIn(target, p, packages.Dir(target.StateDir), func(key string) []string {
		store := packages.At(target.StateDir, key)
		if record, _ := store.Read(); record.Workspace != "" && isGone(record.Workspace) {
			r.OrphanedPackages = append(r.OrphanedPackages, record.Workspace)
		}
		return store.Caches()
	})
	builds := devcontainer.BuildsIn(target.StateDir)
	r.BuildBytes, buildErr = freeIn(target, p, builds, func(key string) []string { return []string{filepath.Join(builds, key)} })
	r.Bytes += r.PackageBytes + r.BuildBytes
	if err := errors.Join(packageErr, buildErr); err != nil {
		return spec.Classify(err, spec.StateUnusable)
	}
	return nil
}

// freeIn holds the lock of a folder whose entries are named by their workspaces' keys.
func freeIn(target client.Target, p client.Prune, dir string, caches func(key string) []string) (bytes int64, err error) {
	if isGone(dir) {
		return 0, nil
	}
	if err := target.PrepareStateDir(); err != nil {
		return 0, err
	}
	lock, err := dirlock.Take(dir, func() { base.Warn("waiting for another command that changes "+dir, "") })
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	keys, err := lock.Readdirnames(-1)
	for _, key := range keys {
		if p.OnlyThis && key != target.Key() {
			continue
		}
		for _, path := range caches(key) {
			if bytes += spaceOf(path); !p.DryRun {
				err = errors.Join(err, os.RemoveAll(path))
			}
		}
	}
	return bytes, err
}

func spaceOf(top string) (bytes int64) {
	_ = filepath.Walk(top, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return bytes
}

func isGone(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
