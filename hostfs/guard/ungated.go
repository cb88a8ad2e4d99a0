package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"realm/hostfs/gitdir"
	"realm/hostfs/guard/internal/rule"
	"realm/hostfs/quarantine"
	"realm/hostfs/watch"
	"realm/spec"
)

// This file guards a session that has no write gate. What exists at the start
// gets a read-only mask. After that there is one rule, for anything that the gate
// would have refused: if it appears while a blamed call is running it goes to
// quarantine, and otherwise it is masked and reported. Its callers hold mu.

type ungated struct {
	// masked paths are read-only inside, so only the host can have changed them.
	masked map[string]mark
	// installed holds what lay among dependencies at the start, which must stay
	// removable, with the time of its last change.
	installed map[string]int64
	// pardoned paths were restored from quarantine by the user.
	pardoned map[string]bool
	// closed are the folders that have become unreadable during a blamed call.
	closed map[string]file
	began  time.Time
}

// clockTick is how far a file's times can lag behind the clock.
const clockTick = 10 * time.Millisecond

func newUngated() ungated {
	return ungated{masked: map[string]mark{}, installed: map[string]int64{}, pardoned: map[string]bool{}, closed: map[string]file{}, began: time.Now()}
}

// judgeUngated judges the changed paths, and the files of every repository as well. A
// command can write a git config through a hard link, and the event then names only the
// link.
func (g *Guard) judgeUngated(changed []string) {
	paths := map[string]bool{}
	for _, path := range changed {
		paths[path] = true
	}
	for _, source := range g.claims.sources() {
		for part, found := range rule.Parts(g.world, source) {
			paths[part] = paths[part] || false
			if f, err := g.stat(part); err == nil && g.firstSight(part) && spec.Dependency(part) == "" {
				g.maskReadOnly(part, f, found)
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		g.judgeFound(path, paths[path])
	}
	// The paths that configs protect come last, since a config that has just gone to
	// quarantine protects nothing.
	for _, source := range g.claims.sources() {
		for _, c := range g.claims.of(source) {
			if c.Kind == rule.Protects && g.ungated.masked[c.Path].rule == "" {
				g.judgeFound(c.Path, false)
			}
		}
	}
}

func (g *Guard) judgeFound(path string, changed bool) {
	u := &g.ungated
	f, err := g.stat(path)
	if watch.Gone(err) {
		delete(u.masked, path)
	}
	if g.failed(path, err) || !g.writable(path) {
		return
	}
	for above := range g.ancestors(path) {
		if m, ok := u.masked[above]; ok {
			// When the host replaces a file, as `git config` does, the kernel drops the mask on it.
			// Ask for it again.
			if above == path && (changed || m.id != f.id) {
				g.maskReadOnly(path, f, m.rule)
			}
			return
		}
	}
	r := rule.Found(g.world, path, f.kind())
	if _, name := rule.Split(path); r == nil && f.isDir() && (name == "hooks" || g.claims.on(path) != nil) {
		entries, _ := g.world.List(path)
		for _, e := range entries {
			if e.Name != ".git" && name != ".git" {
				g.judgeFound(path+"/"+e.Name, false)
			}
		}
	}
	if r == nil {
		return
	}
	if path = r.Path; u.masked[path].rule != "" {
		return
	} else if f, err = g.stat(path); g.failed(path, err) {
		return
	}
	switch installed := spec.Dependency(path) != "" && r.Key == ""; {
	case installed && (g.firstSight(path) || u.installed[path] == f.changed):
		u.installed[path] = f.changed
	case g.firstSight(path) || u.pardoned[path]:
		g.maskReadOnly(path, f, r.Rule)
	case g.calls.blamed() && f.changed >= u.began.Add(-clockTick).UnixNano():
		g.confiscate(r)
		g.derive(g.claims.affected(path, false))
	default:
		g.maskReadOnly(path, f, r.Rule)
		g.notify(Event{}, KindProtected, "check that it is yours; "+whyHint,
			"%q cannot be blamed on a command, and is protected from now on: it %s (rule: %s)", g.shown(path), r.Reason, r.Rule)
	}
}

func (g *Guard) maskReadOnly(path string, f file, found string) {
	g.ungated.masked[path] = mark{rule: found, id: f.id}
	g.pinParents(path)
	g.mask(spec.MaskReadOnly, path)
}

// maxReopenings bounds the rounds of opening closed folders within closed folders.
const maxReopenings = 16

// refreshReopened is the refresh that ends a call. A command could plant a hook, then
// take the read permission from a folder above it: the guard could not list that folder,
// but the host's git would still find the hook by name. So such folders are made
// readable again and checked.
func (g *Guard) refreshReopened() error {
	err := g.refresh(now)
	for round := 0; len(g.ungated.closed) > 0; round++ {
		for path, f := range g.ungated.closed {
			if round < maxReopenings && g.unlock(path, 0o500) {
				g.notify(Event{}, KindProtected, "", "the folder %q was made readable again, so that it can be checked", g.shown(path))
			} else if now, _ := g.stat(path); now.id == f.id && now.mode&0o500 != 0o500 {
				g.hide(path, f, ruleClosed)
			}
		}
		clear(g.ungated.closed)
		if err = g.refresh(now); round > maxReopenings {
			break
		}
	}
	return err
}

// unlock gives the owner the permission bits on a folder, and search
// permission on those that lead to it.
func (g *Guard) unlock(path string, bits uint32) (changed bool) {
	if dir := filepath.Dir(path); g.treeOf(dir) != nil {
		changed = g.unlock(dir, unix.S_IXUSR)
	}
	fd, err := g.open(path, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return changed
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&bits == bits {
		return changed
	}
	return unix.Chmod(byDescriptor(fd), st.Mode&0o7777|bits) == nil || changed
}

// confiscate moves what the gate would have refused to the quarantine.
func (g *Guard) confiscate(r *rule.Refusal) {
	reason := fmt.Sprintf("%s (rule: %s)", r.Reason, r.Rule)
	cleaned := g.cleanedConfig(r)
	record := quarantine.Record{Path: []byte(r.Path), Reason: reason, Replaced: cleaned != nil}
	id, aside, err := g.take(record, cleaned)
	if errors.Is(err, fs.ErrPermission) && aside == "" {
		// To move a folder takes write permission on its parent, and on itself, since its ".."
		// changes. A command may have taken either away.
		g.unlock(filepath.Dir(r.Path), 0o700)
		g.unlock(r.Path, 0o700)
		id, aside, err = g.take(record, cleaned)
	}
	switch name, e := g.shown(r.Path), (Event{Code: spec.ProtectedPathDenied}); {
	case id != "":
		outcome := "it was moved to quarantine"
		if record.Replaced {
			outcome += ", and a copy with only the harmless settings left in its place"
		}
		g.notify(e, KindQuarantine, fmt.Sprintf("the user can put it back with `realmctl quarantine restore %s`", id), "%q %s; %s", name, reason, outcome)
	case aside != "":
		g.notify(e, KindQuarantine, "rename it back on the host if it is wanted", "%q %s; it was renamed to %s, since it cannot be moved to quarantine: %v", name, reason, aside, err)
	case !watch.Gone(err):
		g.postponed[r.Path] = true
		g.failure = fmt.Errorf("%q %s, and cannot be moved to quarantine: %w", name, reason, err)
	}
}

// cleanedConfig returns a git config's harmless settings, and nil for any other file.
func (g *Guard) cleanedConfig(r *rule.Refusal) []byte {
	text, err := g.world.Read(r.Path, gitdir.MaxConfigBytes)
	if err != nil || r.Rule != ".git/config" && r.Rule != ".git/config.worktree" {
		return nil
	}
	settings, _ := gitdir.ParseConfig(text)
	settings = slices.DeleteFunc(settings, func(s gitdir.Setting) bool { return !rule.IsData(g.world, filepath.Dir(r.Path), s) })
	return append([]byte{}, settings.Bytes()...)
}

func (g *Guard) take(r quarantine.Record, cleaned []byte) (id, aside string, err error) {
	var before unix.Stat_t
	err = g.inFolder(string(r.Path), func(dir int, name string) (err error) {
		if err = unix.Fstatat(dir, name, &before, unix.AT_SYMLINK_NOFOLLOW); err == nil {
			id, aside, err = g.options.Quarantine.Take(dir, r)
		}
		return err
	})
	if cleaned != nil && id+aside != "" {
		// If this fails the repository has no config, which loses its settings but runs nothing.
		_ = g.putBack(string(r.Path), cleaned, &before)
	}
	return id, aside, err
}

// Restore puts an item back from the quarantine. The user has vouched for it,
// so it is protected from then on, like any of theirs.
func (g *Guard) Restore(r quarantine.Record) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	store, id, path := g.options.Quarantine, r.ID, string(r.Path)
	if dir := filepath.Dir(path); g.treeOf(dir) == nil || g.world.Kind(dir) != rule.Folder {
		return spec.Errorf(spec.NotFound, "cannot reach the folder that held %q", g.shown(path)).
			WithHint("make that folder again, or take the item from %s", store.Item(id))
	}
	var err error
	if r.Replaced && g.world.Kind(path) != rule.Absent {
		_, _, err = g.take(quarantine.Record{Path: r.Path, Reason: "was in the way when " + id + " was restored", Replaced: true}, nil)
	}
	if err == nil {
		err = g.inFolder(path, func(dir int, _ string) error { return store.Return(dir, r) })
	}
	if errors.Is(err, fs.ErrExist) {
		return spec.Errorf(spec.LockConflict, "%q exists again", g.shown(path)).WithHint("move it away first, or take the item from %s", store.Item(id))
	} else if err != nil {
		return spec.Errorf(spec.IOFailed, "cannot restore %q: %w", g.shown(path), err)
	}
	g.ungated.pardoned[path], g.postponed[path] = true, true
	return g.refresh(now)
}
