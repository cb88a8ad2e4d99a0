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
	// folders holds the path of each watch.
	folders map[int32]string
	// stale holds the folders to scan next, and polled those to scan at every Poll.
	stale, polled map[string]bool
	// unwatched may be nil. The folders that it names are listed only while first is set,
	// which is until a new cursor has had its first scan.
	unwatched func(path string) bool
	first     bool
}

// Add makes a tree of the folder root, a descriptor that must stay open until
// the tree is removed. skip may be nil. The first Poll scans it.
func (w *Watcher) Add(root int, skip func(path string) bool) *Tree {
	t := &Tree{
		watcher: w, root: root, skip: skip, remote: isRemote(root), first: true,
		folders: map[int32]string{}, stale: map[string]bool{}, polled: map[string]bool{".": true},
	}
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
	t.release(func(string) bool { return true })
}

// Unwatched names folders that, with all below them, get no watch and are
// listed only for a cursor's first look. No change in them is reported. which
// is called like a Filter, and may be nil. The tree is stale afterwards.
func (t *Tree) Unwatched(which func(path string) bool) {
	t.watcher.mu.Lock()
	defer t.watcher.mu.Unlock()
	t.unwatched, t.stale["."] = which, true
	t.release(t.inUnwatched)
	maps.DeleteFunc(t.polled, func(path string, _ bool) bool { return t.inUnwatched(path) })
}

func (t *Tree) inUnwatched(path string) bool {
	for ; t.unwatched != nil && path != "" && path != "."; path = path[:max(0, strings.LastIndexByte(path, '/'))] {
		if t.unwatched(path) {
			return true
		}
	}
	return false
}

// release gives up the watches of some folders, unless another tree has them too.
func (t *Tree) release(which func(path string) bool) {
	w := t.watcher
	for wd, path := range t.folders {
		if !which(path) {
			continue
		}
		delete(t.folders, wd)
		if w.kernel != nil && !slices.ContainsFunc(w.trees, func(other *Tree) bool { return other.folders[wd] != "" }) {
			w.kernel.remove(wd)
		}
	}
}

// event takes a name that must be copied to be kept.
func (t *Tree) event(dir, name string, mask uint32) {
	isDir := mask&unix.IN_ISDIR != 0
	var path string
	join := func() string {
		if path == "" && dir == "." {
			path = strings.Clone(name)
		} else if path == "" {
			path = dir + "/" + name
		}
		return path
	}
	for _, c := range t.cursors {
		if c.only == nil || mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 || name == "." || c.only(dir, name, isDir) {
			c.add(c.paths, join())
			c.due = true
		}
	}
	if !isDir || t.skip != nil && t.skip(join()) || t.inUnwatched(join()) {
		return
	}
	if mask&unix.IN_ATTRIB != 0 {
		// A folder's mode or owner has changed. If it can still be opened there is nothing to
		// do. If not, scan it, so that readers are told that it is closed.
		fd, err := Open(t.root, path+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
		if err == nil {
			unix.Close(fd)
			return
		}
	}
	t.stale[path] = true
}

// scan lists the stale folders and, for a poll, those without a watch.
func (t *Tree) scan(poll bool) {
	// A folder without a watch is listed at every poll, and its entries are found every
	// time. Waking the reader for those would make it poll again, for ever. So wake it only
	// if an event made something stale.
	wake := len(t.stale) > 0
	if poll {
		maps.Copy(t.stale, t.polled)
		clear(t.polled)
	}
	if len(t.stale) == 0 {
		return
	}
	var tops []string
	for path := range t.stale {
		if !below(t.stale, path) {
			tops = append(tops, path)
		}
	}
	slices.Sort(tops)
	// A cleared map would keep the room that a burst took.
	t.stale = map[string]bool{}
	for _, c := range t.cursors {
		for _, path := range tops {
			c.add(c.trees, path)
		}
	}
	t.walk(tops, t.first && slices.Contains(tops, "."), wake)
}

// walk watches each folder before it lists it, so what the listing misses comes
// as an event.
func (t *Tree) walk(tops []string, first, wake bool) {
	t.first = t.first && !first
	var mu sync.Mutex
	// has tells whether path is or lies below a folder in a set that mu guards.
	has := func(set map[string]bool, path string) bool {
		mu.Lock()
		defer mu.Unlock()
		return set[path] || below(set, path)
	}
	put := func(set map[string]bool, path string) {
		mu.Lock()
		defer mu.Unlock()
		set[path] = true
	}
	unwatched := map[string]bool{}
	Walker{
		Skip: func(path string) bool {
			switch {
			case t.skip != nil && t.skip(path):
				return true
			case t.unwatched == nil || !t.unwatched(path):
				return false
			case first && !has(unwatched, path):
				put(unwatched, path)
			}
			return !first
		},
		opened: func(path string, fd int) {
			if has(unwatched, path) || has(t.polled, path) {
				return
			}
			if kernel := t.watcher.kernel; kernel != nil && !t.remote {
				if wd, ok := kernel.add(fd); ok {
					// In the top folder, path is a slice of the string that holds the whole listing. Copy
					// it, or that string would stay in memory.
					mu.Lock()
					t.folders[wd] = strings.Clone(path)
					mu.Unlock()
					return
				}
			}
			put(t.polled, strings.Clone(path))
		},
		Visit: func(f *Folder) {
			for _, c := range t.cursors {
				c.sift(f, &mu, wake)
			}
			if f.Err != nil && !has(unwatched, f.Path) {
				put(t.polled, f.Path)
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
