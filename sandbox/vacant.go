package sandbox

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"realm/spec"
)

// Vacant reports whether AddMount could make a mount point at path: nothing is
// there, no link leads to it, and the folder above is in memory, not an image's.
// It picks a place, and AddMount checks again.
func (s *Sandbox) Vacant(path string) bool {
	var root, st unix.Stat_t
	if resolved, err := s.resolve(path); err != nil || resolved != path || unix.Stat(s.rootPath(), &root) != nil {
		return false
	}
	dir := path
	for dir != "/" && unix.Lstat(s.rootPath()+dir, &st) != nil {
		dir = filepath.Dir(dir)
	}
	return dir == "/" || dir != path && (st.Dev == root.Dev || spec.Within(dir, "/tmp"))
}
