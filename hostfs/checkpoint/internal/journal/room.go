package journal

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// cacheFolder holds what a step kept of caches, so that it can go in one piece.
const cacheFolder = "cache"

// Usage is the room that a step's folder takes, for caches and for the rest.
type Usage struct {
	Bytes      int64 `json:"bytes,omitempty"`
	CacheBytes int64 `json:"cacheBytes,omitempty"`
}

func (j *Journal) charge(key string, bytes int64, cache bool) {
	u := j.folders[key]
	if u == nil {
		u = &Usage{}
		j.folders[key] = u
	}
	if j.total += bytes; cache {
		u.CacheBytes += bytes
	} else {
		u.Bytes += bytes
	}
}

func roomOf(st *unix.Stat_t) int64 { return st.Blocks * 512 }

func (j *Journal) measure(key string) {
	_ = filepath.WalkDir(j.path(key), func(path string, d fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err == nil && !d.IsDir() && unix.Lstat(path, &st) == nil {
			j.charge(key, roomOf(&st), filepath.Base(filepath.Dir(path)) == cacheFolder)
		}
		return nil
	})
}

func (s *Step) makeFolder() error {
	if s.j.folders[s.Key] != nil {
		return nil
	}
	err := os.Mkdir(s.j.path(s.Key), 0o700)
	if err == nil {
		s.j.charge(s.Key, 0, false)
	}
	return err
}

// Bytes returns the room that the journal's files take.
func (j *Journal) Bytes() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.total
}

func (j *Journal) fits(size int64) bool { return j.Store.Bytes()+j.total+size <= j.Rules.MaxBytes }

// DropCaches removes what was kept of caches, oldest first, until need more
// bytes fit. It spares the step with the given key.
func (j *Journal) DropCaches(need int64, spared string) {
	j.mu.Lock()
	var dropped []string
	for _, key := range slices.Sorted(maps.Keys(j.folders)) {
		if size := j.folders[key].CacheBytes; size > 0 && key != spared && !j.fits(need) {
			j.charge(key, -size, true)
			dropped = append(dropped, key)
		}
	}
	j.mu.Unlock()
	for _, key := range dropped {
		_ = os.RemoveAll(j.path(key + "/" + cacheFolder))
	}
}

func (j *Journal) forget(key string) (had bool) {
	u := j.folders[key]
	if u != nil {
		j.total -= u.Bytes + u.CacheBytes
		delete(j.folders, key)
	}
	return u != nil
}

// removeFolder leaves what it cannot remove to the next Open.
func (j *Journal) removeFolder(key string) {
	if j.forget(key) {
		_ = os.RemoveAll(j.path(key))
	}
}

// Remove deletes the folder of a step that the store has dropped.
func (j *Journal) Remove(key string) {
	j.mu.Lock()
	j.forget(key)
	j.mu.Unlock()
	_ = os.RemoveAll(j.path(key))
}

// RoomOf returns the room taken by the journal's files that changes name.
func (j *Journal) RoomOf(changes []Change) (u Usage) {
	for name := range named(changes) {
		var st unix.Stat_t
		if unix.Lstat(j.path(name), &st) != nil {
			continue
		}
		// An empty file counts too, or its folder would pass for unused.
		if size := max(1, roomOf(&st)); isCached(name) {
			u.CacheBytes += size
		} else {
			u.Bytes += size
		}
	}
	return u
}

func isCached(kept string) bool { return strings.Contains(kept, "/"+cacheFolder+"/") }

func named(changes []Change) map[string]bool {
	names := map[string]bool{}
	for i := range changes {
		names[changes[i].Old.Kept], names[changes[i].New.Kept] = true, true
	}
	delete(names, "")
	return names
}

// Stored says that the store holds the step as these changes, whose RoomOf is left.
func (s *Step) Stored(changes []Change, left Usage) {
	j := s.j
	j.mu.Lock()
	j.steps = slices.DeleteFunc(j.steps, func(other *Step) bool { return other == s })
	if j.forget(s.Key); left != (Usage{}) {
		j.charge(s.Key, left.Bytes, false)
		j.charge(s.Key, left.CacheBytes, true)
	}
	j.mu.Unlock()
	if left == (Usage{}) {
		_ = os.RemoveAll(j.path(s.Key))
		return
	}
	needed := named(changes)
	files, _ := os.ReadDir(j.path(s.Key))
	for _, f := range files {
		if name := s.Key + "/" + f.Name(); !f.IsDir() && !needed[name] {
			_ = os.Remove(j.path(name))
		}
	}
}

// HasRoom reports whether the disk of dir has this many bytes free, or cannot tell.
func HasRoom(dir string, bytes int64) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 || int64(fs.Bavail)*fs.Bsize >= bytes
}

// Usage returns the room that one step's folder takes.
func (j *Journal) Usage(key string) (u Usage) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if known := j.folders[key]; known != nil {
		u = *known
	}
	return u
}
