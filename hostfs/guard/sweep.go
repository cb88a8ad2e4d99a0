package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"realm/hostfs/quarantine"
	"realm/hostfs/watch"
	"realm/spec"
)

// sweep quarantines what calls have left for the host to run, and reports
// whether it found any. It examines every repository without masks, not only
// those with events: a config can be written through a hard link.
func (g *Guard) sweep() (moved bool) {
	for _, suspect := range slices.Sorted(maps.Keys(g.suspects)) {
		reason := fmt.Sprintf("is new, and the host would run or obey it (rule: %s)", g.suspects[suspect])
		for _, path := range g.uncommitted(suspect) {
			moved = g.confiscate(hazard{path: path, reason: reason}) || moved
		}
	}
	for _, set := range []map[string]repository{g.gitDirs, g.pointers} {
		for _, path := range slices.Sorted(maps.Keys(set)) {
			f, err := g.stat(path)
			if err != nil || !g.writable(path) {
				continue
			}
			if set[path].standing == established {
				if f.isDir() && !isLinked(path) && g.exists(path+"/commondir") {
					moved = g.confiscate(hazard{path: path + "/commondir", reason: reasonCommonDir}) || moved
				}
				continue
			}
			for _, h := range g.hazards(path, f) {
				if f, err := g.stat(h.path); err == nil && set[path].standing == installed && f.stamp.changed < g.began {
					continue
				}
				// A bare repository may be a test's fixture that git has just checked out.
				if len(g.uncommitted(h.path)) > 0 {
					moved = g.confiscate(h) || moved
				}
			}
		}
	}
	return moved
}

// confiscate moves a hazard to the quarantine, unless the user wants it.
func (g *Guard) confiscate(h hazard) bool {
	f, err := g.stat(h.path)
	if watch.Gone(err) || g.pardoned[h.path] || g.rules.Unprotected(g.ruleName(h.path), f.isDir()) != "" {
		return false
	}
	record := quarantine.Record{Path: []byte(h.path), Reason: h.reason, Replaced: h.cleaned != nil}
	id, aside, err := g.take(record, h.cleaned)
	if errors.Is(err, fs.ErrPermission) && aside == "" {
		// Moving a folder rewrites its "..".
		g.unlock(filepath.Dir(h.path), 0o700)
		g.unlock(h.path, 0o700)
		id, aside, err = g.take(record, h.cleaned)
	}
	switch name := g.shown(h.path); {
	case id != "":
		outcome := "it was moved to quarantine"
		if record.Replaced {
			outcome += ", and a copy with only the harmless settings left in its place"
		}
		g.notify(KindQuarantine, fmt.Sprintf("the user can put it back with `realmctl quarantine restore %s`", id), "%q %s; %s", name, h.reason, outcome)
	case aside != "":
		g.notify(KindQuarantine, "rename it back on the host if it is wanted", "%q %s; it was renamed to %s, since it cannot be moved to quarantine: %v", name, h.reason, aside, err)
	case watch.Gone(err):
	default:
		g.postponed[h.path] = true
		g.failure = fmt.Errorf("%q %s, and cannot be moved to quarantine: %w", name, h.reason, err)
		return false
	}
	return true
}

func (g *Guard) take(r quarantine.Record, cleaned []byte) (id, aside string, err error) {
	path := string(r.Path)
	dir, err := g.open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return "", "", err
	}
	defer unix.Close(dir)
	var before unix.Stat_t
	if err := unix.Fstatat(dir, filepath.Base(path), &before, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return "", "", err
	}
	if id, aside, err = g.options.Quarantine.Take(dir, r); cleaned == nil || id+aside == "" {
		return id, aside, err
	}
	// Without the copy the repository loses its settings, but runs nothing.
	if fd, err := unix.Openat(dir, filepath.Base(path), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, before.Mode&0o666); err == nil {
		f := os.NewFile(uintptr(fd), path)
		_ = f.Chown(int(before.Uid), int(before.Gid))
		_, _ = f.Write(cleaned)
		f.Close()
	}
	return id, aside, err
}

// Restore puts an item back from the quarantine. The user has vouched for it,
// so it and its repository are protected from then on, like any of theirs.
func (g *Guard) Restore(r quarantine.Record) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	store, id := g.options.Quarantine, r.ID
	// What else is wrong in the repository must not come to be protected with it.
	_ = g.finish()
	path := string(r.Path)
	dir, err := g.open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return spec.Errorf(spec.NotFound, "cannot reach the folder that held %q: %w", g.shown(path), err).
			WithHint("make that folder again, or take the item from %s", store.Item(id))
	}
	defer unix.Close(dir)
	if r.Replaced && g.exists(path) {
		_, _, err = g.take(quarantine.Record{Path: r.Path, Reason: "was in the way when " + id + " was restored", Replaced: true}, nil)
	}
	if err == nil {
		err = store.Return(dir, r)
	}
	if errors.Is(err, fs.ErrExist) {
		return spec.Errorf(spec.LockConflict, "%q exists again", g.shown(path)).WithHint("move it away first, or take the item from %s", store.Item(id))
	} else if err != nil {
		return spec.Errorf(spec.IOFailed, "cannot restore %q: %w", g.shown(path), err)
	}
	for parent := range g.ancestors(path) {
		if _, suspect := g.suspects[parent]; suspect || parent == path {
			g.pardoned[parent] = true
		}
		if repo, ok := g.gitDirs[parent]; ok && spec.Dependency(g.ruleName(parent)) == "" {
			g.gitDirs[parent], g.vouched[repo.id] = repository{id: repo.id}, true
			break
		}
	}
	return g.settle(strictly)
}
