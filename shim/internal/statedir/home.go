package statedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// caches are the folders of a private home that their tools can fill again.
var caches = []string{
	".cache", ".npm", "go/pkg", ".cargo/registry", ".cargo/git", ".m2/repository", ".gradle/caches", ".gradle/wrapper",
	".ivy2/cache", ".ccache", ".conda/pkgs", ".nuget/packages", ".bun/install/cache", ".yarn/berry/cache", ".local/share/pnpm/store",
}

// IsCache reports whether a folder, by its path in a private home, is one of the caches.
func IsCache(rel string) bool { return slices.Contains(caches, rel) }

// label names a home's workspace, which its key does not tell. It lies beside
// the home, out of a command's reach.
func (d Dir) label(key string) string { return d.Home(key) + ".workspace" }

// LabelHome notes whose home it is, given its Subject. The caller holds the workspace's lock.
func (d Dir) LabelHome(workspace string) error {
	if d.HomeOf(Key(workspace)) == workspace {
		return nil
	}
	f, err := os.OpenFile(d.label(Key(workspace)), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return unusable(err)
	}
	_, err = f.WriteString(workspace)
	if err = errors.Join(err, f.Close()); err != nil {
		return unusable(err)
	}
	return nil
}

// HomeOf returns the Subject that a home belongs to, or "" if that is unknown.
func (d Dir) HomeOf(key string) string {
	workspace, _ := os.ReadFile(d.label(key))
	return string(workspace)
}

// Homes lists the keys that have a private home.
func (d Dir) Homes() []string {
	var keys []string
	entries, _ := os.ReadDir(d.join("home"))
	for _, entry := range entries {
		if entry.IsDir() && len(entry.Name()) == len(Key("")) {
			keys = append(keys, entry.Name())
		}
	}
	return keys
}

// PruneHome removes a home's caches, or with whole all of it, and returns the
// disk space that they took. A dry run only counts. The caller holds the
// workspace's lock, so no command is changing the home; the links that
// commands left in it lead nowhere outside.
func (d Dir) PruneHome(key string, whole, dryRun bool) (bytes int64, err error) {
	top, names := d.Home(key), caches
	if whole {
		top, names = d.join("home"), []string{key, filepath.Base(d.label(key))}
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return 0, unusable(err)
	}
	defer root.Close()
	for _, name := range names {
		if _, absent := root.Lstat(name); absent != nil {
			continue
		}
		bytes += survey(root, name, !dryRun)
		if !dryRun {
			err = errors.Join(err, root.RemoveAll(name))
		}
	}
	if err != nil {
		return bytes, unusable(err)
	}
	return bytes, nil
}

// survey returns the space that a tree takes. With unlock it makes each folder
// writable, since Go's module cache is not. What it cannot reach, the removal
// that follows reports.
func survey(parent *os.Root, name string, unlock bool) int64 {
	info, err := parent.Lstat(name)
	if err != nil {
		return 0
	}
	bytes := info.Sys().(*syscall.Stat_t).Blocks * 512
	if !info.IsDir() {
		return bytes
	}
	if unlock && info.Mode().Perm()&0o700 != 0o700 {
		_ = parent.Chmod(name, 0o700)
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return bytes
	}
	defer dir.Close()
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		bytes += survey(dir, entry.Name(), unlock)
	}
	return bytes
}
