package watch

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Tree is a folder that is watched with all below it.
type Tree struct {
	watcher *Watcher
	root    int
	skip    func(path string) bool
	// remote says that changes can come from where inotify does not see them.
	remote  bool
	cursors []*Cursor
	// stale holds the folders to scan next, and unwatched those to scan at every Poll.
	stale, unwatched map[string]bool
}

// Add makes a tree of the folder root, a descriptor that must stay open until
// the tree is removed. skip may be nil. The first Poll scans it.
func (w *Watcher) Add(root int, skip func(path string) bool) *Tree {
	t := &Tree{watcher: w, root: root, skip: skip, remote: isRemote(root), stale: map[string]bool{}, unwatched: map[string]bool{".": true}}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trees = append(w.trees, t)
	return t
}

func isRemote(fd int) bool {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return true
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC,
		unix.FUSE_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.AFS_FS_MAGIC:
		return true
	}
	return false
}

// Remove stops watching the tree.
func (t *Tree) Remove() {
	w := t.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trees = slices.DeleteFunc(w.trees, func(other *Tree) bool { return other == t })
	for wd, places := range w.watches {
		if w.watches[wd] = slices.DeleteFunc(places, func(p place) bool { return p.tree == t }); len(w.watches[wd]) == 0 {
			delete(w.watches, wd)
			_, _ = unix.InotifyRmWatch(w.fd, uint32(wd))
		}
	}
}

func (t *Tree) event(path string, mask uint32) {
	for _, c := range t.cursors {
		c.add(c.paths, path)
	}
	if mask&unix.IN_ISDIR == 0 || t.skip != nil && t.skip(path) {
		return
	}
	if mask&unix.IN_ATTRIB != 0 {
		// A folder that was closed to us must be reported as such.
		fd, err := Open(t.root, path+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
		if err == nil {
			unix.Close(fd)
			return
		}
	}
	t.stale[path] = true
}

// scan lists the stale folders. Each is watched before it is listed, so what
// the listing misses comes as an event.
func (t *Tree) scan() {
	if len(t.stale) == 0 {
		return
	}
	var tops []string
	for _, path := range slices.Sorted(maps.Keys(t.stale)) {
		if !below(t.stale, path) {
			tops = append(tops, path)
		}
	}
	clear(t.stale)
	for _, c := range t.cursors {
		for _, path := range tops {
			c.add(c.trees, path)
		}
	}
	var mu sync.Mutex
	Walker{
		Skip: t.skip,
		opened: func(path string, fd int) {
			mu.Lock()
			hopeless := below(t.unwatched, path)
			mu.Unlock()
			if !hopeless && (t.remote || !t.watcher.watch(place{t, path}, fd)) {
				mu.Lock()
				t.unwatched[path] = true
				mu.Unlock()
			}
		},
		Visit: func(f *Folder) {
			for _, c := range t.cursors {
				c.sift(f, &mu)
			}
			if f.Err != nil {
				mu.Lock()
				t.unwatched[f.Path] = true
				mu.Unlock()
			}
		},
	}.Walk(t.root, tops...)
}

// below reports whether one of the folders that lead to path is in set.
func below(set map[string]bool, path string) bool {
	if len(set) == 0 || path == "." {
		return false
	}
	for {
		cut := strings.LastIndexByte(path, '/')
		if cut < 0 {
			return set["."]
		}
		if path = path[:cut]; set[path] {
			return true
		}
	}
}
