package watch

import (
	"strconv"
	"sync"

	"realm/internal/inotify"

	"golang.org/x/sys/unix"
)

const events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO |
	unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_ONLYDIR

// kernel is an inotify instance whose watches keep within a budget. The watcher's lock guards it.
type kernel struct {
	*inotify.Instance

	// adding guards the rest among the threads of a scan.
	adding sync.Mutex
	budget *budget
	limit  int
	// full says that the budget refused to grow during this scan.
	full bool
	// watches holds the low bits of each watched folder's inode number, and inodes counts
	// them. When the budget is used up, they tell add whether a folder may have a watch
	// already, and so be worth asking the kernel about.
	watches map[int32]uint32
	inodes  map[uint32]int32
}

func newKernel(limit, share int) (*kernel, error) {
	instance, err := inotify.New()
	if err != nil {
		return nil, err
	}
	return &kernel{Instance: instance, budget: newBudget(share), limit: limit, watches: map[int32]uint32{}, inodes: map[uint32]int32{}}, nil
}

// add watches a folder, if the budget allows. For a folder that was renamed the kernel
// returns the watch that it had, and the caller notes the new path under it.
func (k *kernel) add(folder int) (wd int32, ok bool) {
	var st unix.Stat_t
	if unix.Fstat(folder, &st) != nil {
		return 0, false
	}
	ino := uint32(st.Ino)
	k.adding.Lock()
	defer k.adding.Unlock()
	// Do not add a watch only to remove it: each removal is an event, and enough
	// of them overflow the queue, which would start the scan again.
	room := k.makeRoom()
	if !room && k.inodes[ino] == 0 {
		return 0, false
	}
	wd, err := k.Add("/proc/self/fd/"+strconv.Itoa(folder), events)
	if err != nil {
		return 0, false
	}
	if _, known := k.watches[wd]; known {
		return wd, true
	}
	if !room {
		k.remove(wd)
		return 0, false
	}
	k.watches[wd] = ino
	k.inodes[ino]++
	return wd, true
}

func (k *kernel) makeRoom() bool {
	if len(k.watches) >= k.limit {
		return false
	}
	if len(k.watches) >= k.budget.size() && !k.full {
		k.full = !k.budget.grow()
	}
	return len(k.watches) < k.budget.size()
}

func (k *kernel) remove(wd int32) {
	k.Remove(wd)
	k.forget(wd)
}

// forget is for a watch that the kernel no longer has.
func (k *kernel) forget(wd int32) {
	ino, known := k.watches[wd]
	if !known {
		return
	}
	delete(k.watches, wd)
	if k.inodes[ino]--; k.inodes[ino] == 0 {
		delete(k.inodes, ino)
	}
	k.budget.shrink(len(k.watches))
}

func (k *kernel) close() {
	k.Close()
	k.budget.close()
}
