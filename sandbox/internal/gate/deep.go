package gate

import (
	"sync"

	"golang.org/x/sys/unix"
)

// maxDeep bounds the paths that deepFiles remembers.
const maxDeep = 64

// deepFiles remembers where the gate last found files whose paths are over
// PATH_MAX, for a call such as futimens that then names one by its descriptor.
type deepFiles struct {
	mu    sync.Mutex
	paths map[inode]string
	// moves is the value of locks.moves when the paths were noted. Once that has changed, they may be stale.
	moves uint64
}

type inode struct{ dev, ino uint64 }

func inodeOf(st *unix.Stat_t) inode { return inode{st.Dev, st.Ino} }

// note remembers the path of the locked spot s, whose file is open as fd, if the path is too
// long for the kernel to report.
func (d *deepFiles) note(s *spot, fd int, moves uint64) {
	var st unix.Stat_t
	if len(s.inside) < unix.PathMax-1 || unix.Fstat(fd, &st) != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paths == nil || d.moves != moves || len(d.paths) >= maxDeep {
		d.paths, d.moves = map[inode]string{}, moves
	}
	d.paths[inodeOf(&st)] = s.inside
}

func (d *deepFiles) recall(st *unix.Stat_t, moves uint64) (string, bool, unix.Errno) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if path := d.paths[inodeOf(st)]; path != "" && d.moves == moves {
		return path, true, 0
	}
	return "", false, unix.ENAMETOOLONG
}
