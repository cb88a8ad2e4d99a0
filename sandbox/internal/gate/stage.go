package gate

import (
	"bytes"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"realm/spec/change"
)

// stage is a file whose content has to be checked before the host can see it. The command writes
// to a draft in memory, and what passes is copied to the file.
//
// The gate is not told when the command closes the draft. It checks for that at every trapped
// call, when a command exits, and at short intervals. Meanwhile it holds a lease on the file
// where it can, so that whoever opens the file waits for the next check.
type stage struct {
	*change.Stage
	gate        *Gate
	file, draft *os.File
	ids         [2]inode

	// mu guards the rest. It is taken before the gate's locks.
	mu sync.Mutex
	// judged is the draft as it was last committed.
	judged       []byte
	leased, over bool
	// timed says that the command has set the times, which a commit then keeps.
	timed atomic.Bool
}

// maxStages bounds the drafts that commands can keep open.
const maxStages = 256

type stages struct {
	count atomic.Int32
	mu    sync.Mutex
	open  []*stage
}

// find looks for the stage that has id as its file (0) or its draft (1).
func (ss *stages) find(which int, id inode) *stage {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if i := slices.IndexFunc(ss.open, func(s *stage) bool { return s.ids[which] == id }); i >= 0 {
		return ss.open[i]
	}
	return nil
}

// openStaged returns a descriptor of the file's draft. A stage ends only while
// no call is under way, so one that is found here stays until this call is over.
func (w *worker) openStaged(r *request, at *spot, rules *change.Stage) (int, unix.Errno) {
	if at.exists {
		if s := w.stages.find(0, inodeOf(&at.stat)); s != nil {
			return w.reopen(int(s.draft.Fd()), r.flags&^unix.O_DIRECT)
		}
	}
	if w.stages.count.Load() >= maxStages {
		return -1, unix.ENFILE
	}
	fd, errno := w.openSpot(at, unix.O_RDWR|r.flags&(unix.O_CREAT|unix.O_EXCL), r.mode)
	if errno != 0 {
		return -1, errno
	}
	s := &stage{Stage: rules, gate: w.Gate, file: os.NewFile(uintptr(fd), at.inside)}
	s.lease()
	theirs, err := s.begin(r.flags, at.exists)
	if err != nil {
		s.file.Close()
		s.draft.Close()
		return -1, errnoOf(err)
	}
	w.stages.mu.Lock()
	w.stages.open = append(w.stages.open, s)
	w.stages.mu.Unlock()
	w.stages.count.Add(1)
	go s.follow()
	return theirs, 0
}

// begin makes the draft, and returns the command's descriptor of it.
func (s *stage) begin(flags int, existed bool) (theirs int, err error) {
	fd, err := unix.MemfdCreate("staged", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	filling := os.NewFile(uintptr(fd), "staged")
	defer filling.Close()
	if !existed {
		_, err = s.file.WriteAt(s.Initial, 0)
	} else if flags&unix.O_TRUNC == 0 {
		_, err = io.Copy(filling, io.NewSectionReader(s.file, 0, s.Limit+1))
	}
	if err != nil {
		return -1, err
	}
	// The gate's own descriptor only reads, or the draft would never seem closed.
	ours, errno := s.gate.reopen(fd, unix.O_RDONLY)
	if errno != 0 {
		return -1, errno
	}
	s.draft = os.NewFile(uintptr(ours), "staged")
	for i, f := range []*os.File{s.file, s.draft} {
		var st unix.Stat_t
		if err := unix.Fstat(int(f.Fd()), &st); err != nil {
			return -1, err
		}
		s.ids[i] = inodeOf(&st)
	}
	s.judged = s.content()
	if theirs, errno = s.gate.reopen(fd, flags&^unix.O_DIRECT); errno != 0 {
		return -1, errno
	}
	return theirs, nil
}

func (s *stage) content() []byte {
	content, _ := io.ReadAll(io.NewSectionReader(s.draft, 0, s.Limit+1))
	return content
}

func setLease(f *os.File, kind int) error {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, kind)
	return err
}

func (s *stage) lease() { s.leased = s.leased || setLease(s.file, unix.F_WRLCK) == nil }

func (s *stage) yield() {
	if s.leased {
		_ = setLease(s.file, unix.F_UNLCK)
		s.leased = false
	}
}

// awaited reports whether someone is trying to open the file.
func (s *stage) awaited() bool {
	kind, _ := unix.FcntlInt(s.file.Fd(), unix.F_GETLEASE, 0)
	return s.leased && kind != unix.F_WRLCK
}

// closed reports whether the command has closed the draft, or the gate has ended. It tries a
// read lease, which the kernel refuses while anyone has a file open, or mapped, for writing.
func (s *stage) closed() bool {
	if s.gate.closed.Load() {
		return true
	}
	return setLease(s.draft, unix.F_RDLCK) == nil && setLease(s.draft, unix.F_UNLCK) == nil
}

// follow polls the draft until the stage ends. It polls often at first, since most files are closed at once.
func (s *stage) follow() {
	const first, last = 50 * time.Microsecond, 20 * time.Millisecond
	for began := time.Now(); ; {
		// Go's own timers would round this up to a millisecond.
		pause := unix.NsecToTimespec(int64(min(max(first, time.Since(began)/8), last)))
		_ = unix.Nanosleep(&pause, nil)
		if s.look(time.Since(began) > last) {
			return
		}
	}
}

// look commits the draft and ends the stage if the draft is closed. An open draft that has
// changed is committed too, if someone waits to open the file or eager is set.
func (s *stage) look(eager bool) (over bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return true
	}
	awaited := s.awaited()
	if !s.closed() && (!awaited && !eager || bytes.Equal(s.content(), s.judged)) {
		if awaited {
			s.yield()
		} else {
			s.lease()
		}
		return false
	}
	everything := &claim{alone: true}
	if !s.gate.locks.try(everything) {
		// The call that holds the locks may be blocked on this file's lease. Give the lease up
		// before waiting for the locks, or each would wait for the other.
		s.yield()
		s.gate.locks.acquire(everything)
	}
	defer s.gate.locks.release(everything)
	s.over = s.closed()
	s.judged = s.content()
	s.Commit(s.judged, s.over, s.write)
	if s.yield(); s.over {
		s.end()
	}
	return s.over
}

// write puts content in the file. It then gives up the lease, so that Commit can open the file.
func (s *stage) write(content []byte) error {
	defer s.yield()
	if _, err := s.file.WriteAt(content, 0); err != nil {
		return err
	}
	if err := s.file.Truncate(int64(len(content))); err != nil || !s.timed.Load() {
		return err
	}
	var st unix.Stat_t
	if err := unix.Fstat(int(s.draft.Fd()), &st); err != nil {
		return err
	}
	return unix.UtimesNanoAt(s.gate.own, itoa(int(s.file.Fd())), []unix.Timespec{st.Atim, st.Mtim}, 0)
}

func (s *stage) end() {
	ss := &s.gate.stages
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.open = slices.DeleteFunc(ss.open, func(other *stage) bool { return other == s })
	ss.count.Add(-1)
	s.file.Close()
	s.draft.Close()
}

// flushStages ends each stage whose draft is closed. It takes all path locks, so it must be
// called with none held.
func (g *Gate) flushStages() {
	if g.stages.count.Load() == 0 {
		return
	}
	g.stages.mu.Lock()
	open := slices.Clone(g.stages.open)
	g.stages.mu.Unlock()
	for _, s := range open {
		s.look(false)
	}
}

// unstaged returns a descriptor of the staged file if fd is its draft, and otherwise fd.
func (w *worker) unstaged(fd int, r *request) int {
	var st unix.Stat_t
	if w.stages.count.Load() == 0 || unix.Fstat(fd, &st) != nil {
		return fd
	}
	w.stages.mu.Lock()
	defer w.stages.mu.Unlock()
	for _, s := range w.stages.open {
		if s.ids[1] != inodeOf(&st) {
			continue
		}
		file, err := unix.Openat(w.own, itoa(int(s.file.Fd())), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			break
		}
		if r.verb == doTouch {
			s.timed.Store(w.apply(r, fd) == 0)
		}
		w.opened = append(w.opened, file)
		return file
	}
	return fd
}
