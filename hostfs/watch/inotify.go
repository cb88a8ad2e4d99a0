package watch

import (
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO |
	unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_ONLYDIR

// inotify is one instance with its watches. The watcher's lock guards it.
type inotify struct {
	fd int
	// bell is an epoll instance that becomes readable once for each arming.
	// Were fd itself in Go's poller, each event of a burst would wake a thread.
	bell   *os.File
	bellFD int

	// adding guards the rest among the threads of a scan.
	adding sync.Mutex
	budget *budget
	limit  int
	// full says that the budget refused to grow during this scan.
	full bool
	// watches holds the low bits of each watched folder's inode number, and
	// inodes counts them. They tell a folder that needs no new watch.
	watches map[int32]uint32
	inodes  map[uint32]int32
}

func newInotify(limit, share int) (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	bell, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err == nil {
		err = errors.Join(unix.SetNonblock(bell, true), unix.EpollCtl(bell, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	}
	if err != nil {
		unix.Close(bell)
		unix.Close(fd)
		return nil, err
	}
	return &inotify{
		fd: fd, bell: os.NewFile(uintptr(bell), "inotify"), bellFD: bell,
		budget: newBudget(share), limit: limit, watches: map[int32]uint32{}, inodes: map[uint32]int32{},
	}, nil
}

// arm has the bell ring when there is an event, or at once if there is one already.
func (in *inotify) arm() {
	_ = unix.EpollCtl(in.bellFD, unix.EPOLL_CTL_MOD, in.fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT})
}

// await returns when the bell rings, or with false once it is closed. It needs no lock.
func (in *inotify) await() bool {
	conn, err := in.bell.SyscallConn()
	return err == nil && conn.Read(func(bell uintptr) bool {
		var rung [1]unix.EpollEvent
		n, _ := unix.EpollWait(int(bell), rung[:], 0)
		return n > 0
	}) == nil
}

// add watches a folder, if the budget allows. For one that was moved the kernel
// returns the old watch, which so learns its new path.
func (in *inotify) add(folder int) (wd int32, ok bool) {
	var st unix.Stat_t
	if unix.Fstat(folder, &st) != nil {
		return 0, false
	}
	ino := uint32(st.Ino)
	in.adding.Lock()
	defer in.adding.Unlock()
	// Do not add a watch only to remove it: each removal is an event, and enough
	// of them overflow the queue, which would start the scan again.
	room := in.makeRoom()
	if !room && in.inodes[ino] == 0 {
		return 0, false
	}
	n, err := unix.InotifyAddWatch(in.fd, "/proc/self/fd/"+strconv.Itoa(folder), events)
	if err != nil {
		return 0, false
	}
	wd = int32(n)
	if _, known := in.watches[wd]; known {
		return wd, true
	}
	if !room {
		in.remove(wd)
		return 0, false
	}
	in.watches[wd] = ino
	in.inodes[ino]++
	return wd, true
}

func (in *inotify) makeRoom() bool {
	if len(in.watches) >= in.limit {
		return false
	}
	if len(in.watches) >= in.budget.size() && !in.full {
		in.full = !in.budget.grow()
	}
	return len(in.watches) < in.budget.size()
}

func (in *inotify) remove(wd int32) {
	_, _ = unix.InotifyRmWatch(in.fd, uint32(wd))
	in.forget(wd)
}

// forget is for a watch that the kernel no longer has.
func (in *inotify) forget(wd int32) {
	ino, known := in.watches[wd]
	if !known {
		return
	}
	delete(in.watches, wd)
	if in.inodes[ino]--; in.inodes[ino] == 0 {
		delete(in.inodes, ino)
	}
	in.budget.shrink(len(in.watches))
}

// close leaves the last close of the descriptor to the kernel. That close waits
// out a grace period of some 20 ms, and a process cannot exit until it has. So
// the descriptor is sent to a socket along with the socket itself, which makes
// garbage that a kernel thread collects.
func (in *inotify) close() {
	in.bell.Close()
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
		defer unix.Close(pair[0])
		defer unix.Close(pair[1])
		_ = unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(in.fd, pair[1]), nil, 0)
	}
	unix.Close(in.fd)
	in.budget.close()
}
