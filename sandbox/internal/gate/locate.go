package gate

import (
	"cmp"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"realm/spec/change"
)

// locate sets a spot's paths, inside and on the host, by asking the kernel for its descriptor's
// current path. The name that the caller gave is of no use, since it may have led through any link.
func (w *worker) locate(s *spot) unix.Errno {
	path, there, errno := w.pathOf(s.fd, &s.stat)
	switch {
	case errno != 0:
		return errno
	case s.entry != "" && s.stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		return unix.ENOTDIR
	case !there && s.stat.Nlink > 0 && strings.HasPrefix(path, "/") && !w.claim.alone:
		// A rename may have come between reading the path and checking it.
		return alone
	case s.entry != "" && !there:
		return cmp.Or(s.searchable(), unix.ENOENT)
	case s.entry != "":
		path = strings.TrimSuffix(path, "/") + "/" + s.entry
	case !there && strings.HasPrefix(path, "/"):
		// The kernel marks a name that was removed. Any other file that is not at its
		// path lies under a mask, or in a mount that was taken away.
		if path, s.nameless = strings.CutSuffix(path, " (deleted)"); !s.nameless {
			return unix.EACCES
		}
	}
	// A pipe or a socket has a name that is no path.
	if s.inside, s.host = path, ""; strings.HasPrefix(path, "/") {
		s.host = w.Arbiter.Locate(path)
	}
	return 0
}

// pathOf returns a descriptor's path inside, and whether that path leads to it.
func (w *worker) pathOf(fd int, st *unix.Stat_t) (path string, there bool, errno unix.Errno) {
	if err := unix.Fstat(fd, st); err != nil {
		return "", false, errnoOf(err)
	}
	if path, errno = readlink(w.own, itoa(fd)); errno == unix.ENAMETOOLONG {
		return w.longPathOf(fd, st)
	} else if errno != 0 || !strings.HasPrefix(path, "/") {
		return path, false, errno
	}
	var named unix.Stat_t
	err := unix.Fstatat(w.root, cmp.Or(path[1:], "."), &named, unix.AT_SYMLINK_NOFOLLOW)
	if errnoOf(err) == unix.EACCES {
		// The path cannot be checked, since a command may work below a folder that it has made
		// unsearchable. Accept it if the file is not deleted, and the path is granted or lies in
		// the workspace or a mount.
		return path, st.Nlink > 0 && !strings.HasSuffix(path, " (deleted)") && (w.granted(path) || w.Arbiter.Locate(path) != ""), 0
	}
	return path, err == nil && named.Dev == st.Dev && named.Ino == st.Ino, 0
}

// longPathOf is pathOf for a path over PATH_MAX, which the kernel will not report. A folder's
// name is looked for in its parent. A file has no ".." to follow, so its path is known only if
// the gate opened it.
func (w *worker) longPathOf(fd int, st *unix.Stat_t) (string, bool, unix.Errno) {
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return w.deep.recall(st, w.locks.moves.Load())
	}
	above, err := unix.Openat(fd, "..", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false, errnoOf(err)
	}
	parent := os.NewFile(uintptr(above), "..")
	defer parent.Close()
	names, _ := parent.Readdirnames(-1)
	for _, name := range names {
		var other unix.Stat_t
		if unix.Fstatat(above, name, &other, unix.AT_SYMLINK_NOFOLLOW) == nil && other.Dev == st.Dev && other.Ino == st.Ino {
			path, there, errno := w.pathOf(above, &other)
			return path + "/" + name, there, errno
		}
	}
	return "", false, 0
}

// lock finds the spots' paths and locks them, then stats what is at each. It returns proceed if
// leave is set and Landlock grants every path.
func (w *worker) lock(leave bool, spots ...*spot) unix.Errno {
	moves := w.locks.moves.Load()
	var paths [2]string
	for i, s := range spots {
		if errno := w.locate(s); errno != 0 {
			return errno
		}
		leave = leave && (w.granted(s.inside) || !strings.HasPrefix(s.inside, "/"))
		paths[i] = cmp.Or(s.host, s.inside)
	}
	if leave {
		return proceed
	} else if !w.claim.alone {
		w.claim.paths = paths
		w.locks.acquire(&w.claim)
	}
	for _, s := range spots {
		if before := *s; w.locks.moves.Load() != moves {
			if errno := w.locate(s); errno != 0 {
				return errno
			} else if s.inside != before.inside || s.host != before.host || s.nameless != before.nameless {
				// A rename has changed the path meanwhile. Trying again could meet another each time, so
				// run the next attempt with no other call under way.
				return alone
			}
		}
		var errno unix.Errno
		if s.entry != "" {
			errno = errnoOf(unix.Fstatat(s.fd, s.entry, &s.stat, unix.AT_SYMLINK_NOFOLLOW))
		}
		if s.exists = errno == 0; !s.exists && errno != unix.ENOENT {
			return errno
		}
	}
	return 0
}

func (s *spot) guarded() bool { return s.host != "" }

func (s *spot) is(kind uint32) bool { return s.exists && s.stat.Mode&unix.S_IFMT == kind }

func (s *spot) place() (p change.Place) {
	if !s.nameless {
		p.Path = s.host
	}
	if s.exists {
		p.Stat = &s.stat
	}
	return p
}
