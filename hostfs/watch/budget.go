package watch

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const limitFile = "/proc/sys/fs/inotify/max_user_watches"

// FairShare returns half the user's inotify watches: their editor needs some
// too. All of the user's watchers, in every process, stay within it together.
func FairShare() int {
	limit := number(limitFile, 8192)
	// A user namespace may have a lower limit of its own.
	return min(limit, number("/proc/sys/user/max_inotify_watches", limit)) / 2
}

func number(file string, otherwise int) (n int) {
	text, _ := os.ReadFile(file)
	if _, err := fmt.Sscan(string(text), &n); err != nil {
		return otherwise
	}
	return n
}

// budget is one watcher's part of the fair share. The kernel does not tell how
// many watches a user has, so watchers count among themselves: each locks a
// byte of limitFile for every watch that it may add. The locks need no file of
// ours, and end with their process however it dies. A sandbox has a /proc of
// its own, and cannot take them.
type budget struct {
	// fd is -1 where there is no such file, and then each watcher counts alone.
	fd int
	// The user's bytes start at base. They are claimed a block at a time.
	base         int64
	share, block int
	// held are the numbers of this watcher's blocks.
	held []int
}

func newBudget(share int) *budget {
	fd, _ := unix.Open(limitFile, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return &budget{fd: fd, base: int64(hostUID()&(1<<31-1)) << 32, share: share, block: max(1, share/512)}
}

// hostUID sees through the user namespace of a rootless engine, in which the user is root.
func hostUID() int {
	uid := os.Geteuid()
	idMap, _ := os.ReadFile("/proc/self/uid_map")
	for line := range strings.Lines(string(idMap)) {
		var inner, outer, count int
		if _, err := fmt.Sscan(line, &inner, &outer, &count); err == nil && inner <= uid && uid < inner+count {
			return outer + uid - inner
		}
	}
	return uid
}

// Room returns how many watches one large tree can get of a share. The rest is
// kept for small ones, which would otherwise get none.
func Room(share int) int { return share - share/8 }

func (b *budget) size() int { return len(b.held) * b.block }

// grow claims one more block, if there is one.
func (b *budget) grow() bool {
	reach := b.share
	if b.size() >= b.share/32 {
		reach = Room(b.share)
	}
	for n := range reach / b.block {
		at, own := slices.BinarySearch(b.held, n)
		if own {
			continue
		}
		// The file cannot be opened for writing, so the locks are shared ones.
		// Locking before looking makes two who want one block both give it up.
		if b.lock(n, unix.F_RDLCK); !b.othersHold(n) {
			b.held = slices.Insert(b.held, at, n)
			return true
		}
		b.lock(n, unix.F_UNLCK)
	}
	return false
}

// shrink gives back the blocks that so many watches do not need, but for a spare one.
func (b *budget) shrink(watches int) {
	for b.size() >= watches+2*b.block {
		b.lock(b.held[len(b.held)-1], unix.F_UNLCK)
		b.held = b.held[:len(b.held)-1]
	}
}

func (b *budget) bytes(n int, kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: b.base + int64(n*b.block), Len: int64(b.block)}
}

func (b *budget) lock(n int, kind int16) {
	_ = unix.FcntlFlock(uintptr(b.fd), unix.F_OFD_SETLK, b.bytes(n, kind))
}

func (b *budget) othersHold(n int) bool {
	probe := b.bytes(n, unix.F_WRLCK)
	return unix.FcntlFlock(uintptr(b.fd), unix.F_OFD_GETLK, probe) == nil && probe.Type != unix.F_UNLCK
}

func (b *budget) close() {
	unix.Close(b.fd)
	b.fd, b.held = -1, nil
}

// Claimed returns how much of the fair share the user's watchers hold now.
func Claimed() (watches int) {
	b := newBudget(FairShare())
	defer b.close()
	for n := range b.share / b.block {
		if b.othersHold(n) {
			watches += b.block
		}
	}
	return watches
}
