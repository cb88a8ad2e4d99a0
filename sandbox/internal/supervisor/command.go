package supervisor

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/wire"
)

// command lives from its spawn until the shim releases it.
type command struct {
	id       uint64
	pid      int
	terminal bool
	endsTree bool
	// outputs holds the supervisor's copy of the reading ends, by stream number.
	outputs map[int]int
	// deadline is nil for a command with no timeout.
	deadline *time.Timer
}

// streams are made here, not by the shim, so that no host descriptor comes
// inside and the command owns what /dev/stdout leads to.
type streams struct {
	child [3]int
	// outer is what the shim gets: stdin and stdout, or the terminal; then
	// stderr unless it is merged.
	outer   []int
	outputs map[int]int
	// spent is closed once the child and the shim have their copies.
	spent []int
}

func (s *streams) pipe(stream int) error {
	var p [2]int
	if err := unix.Pipe2(p[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	if stream == 0 {
		s.child[0], s.outer, s.spent = p[0], append(s.outer, p[1]), append(s.spent, p[0], p[1])
	} else {
		s.child[stream], s.outer, s.spent = p[1], append(s.outer, p[0]), append(s.spent, p[1])
		s.outputs[stream] = p[0]
	}
	return nil
}

func (s *streams) open(c *wire.Command) error {
	var err error
	if c.Terminal != nil {
		err = s.terminal(c.Terminal)
	} else if err = s.pipe(0); err == nil {
		err = s.pipe(1)
	}
	if err != nil || c.MergeStderr {
		s.child[2] = s.child[1]
		return err
	}
	return s.pipe(2)
}

func (s *streams) terminal(t *wire.Terminal) error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/pts/ptmx", flags, 0)
	if err != nil {
		return err
	}
	s.outer, s.outputs[1] = []int{master}, master
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	if err := unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: t.Rows, Col: t.Columns}); err != nil {
		return err
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return errno
	}
	s.child, s.spent = [3]int{int(peer), int(peer)}, []int{int(peer)}
	return nil
}

func (s *supervisor) start(id uint64, request *wire.Command) {
	st := streams{outputs: map[int]int{}}
	defer func() { wire.CloseAll(st.spent) }()
	refuse := func(r wire.Reply) {
		for _, fd := range st.outputs {
			unix.Close(fd)
		}
		s.reply(r)
	}
	if err := st.open(request); err != nil {
		refuse(wire.Reply{ID: id, Errno: errnoOf(err)})
		return
	}
	pid, failed, errno := spawn(request, st.child)
	s.wakeReaper()
	if errno != 0 && failed != stepExec {
		refuse(wire.Reply{ID: id, Errno: errno, BadDir: failed == stepChdir})
		return
	}
	c := &command{id: id, terminal: request.Terminal != nil, endsTree: request.EndsTree, outputs: st.outputs}
	s.commands[id] = c
	if errno == 0 {
		c.pid, s.running[pid] = pid, c
		if request.KillAfter > 0 {
			c.deadline = time.AfterFunc(request.KillAfter, func() { s.handle(wire.Request{Op: wire.Kill, ID: id}) })
		}
		s.reply(wire.Reply{ID: id}, st.outer...)
		return
	}
	message, code := cannotRun(request.Argv[0], errno)
	_, _ = unix.Write(st.child[2], []byte(message))
	s.reply(wire.Reply{ID: id}, st.outer...)
	s.reply(wire.Reply{ID: id, Exited: true, Value: code << 8})
}

// cannotRun words a failed exec and picks its status as a shell does. The
// name is cut so that the write fits the pipe, which nobody reads yet.
func cannotRun(name []byte, errno unix.Errno) (string, int) {
	switch {
	case errno != unix.ENOENT:
		return fmt.Sprintf("realm: %.256q: %v\n", name, errno), 126
	case bytes.ContainsRune(name, '/'):
		return fmt.Sprintf("realm: %.256q: %v\n", name, errno), 127
	}
	return fmt.Sprintf("realm: %.256q: command not found in the sandbox\n", name), 127
}

func (s *supervisor) control(c *command, r wire.Request) {
	switch r.Op {
	case wire.Signal:
		// The whole group, as from a terminal.
		if s.running[c.pid] == c {
			_ = unix.Kill(-c.pid, unix.Signal(r.Arg))
		}
	case wire.Kill:
		if s.running[c.pid] == c {
			killTree(c.pid)
		}
	case wire.CloseOutput:
		if fd, ok := c.outputs[r.Arg]; ok {
			unix.Close(fd)
			delete(c.outputs, r.Arg)
		}
	case wire.Release:
		if delete(s.commands, c.id); c.deadline != nil {
			c.deadline.Stop()
		}
		for _, fd := range c.outputs {
			discard(fd)
		}
	}
}

// discard reads an output for as long as a background process holds it, so
// that a server does not die of SIGPIPE on logging its first request.
func discard(fd int) {
	poll := []unix.PollFd{{Fd: int32(fd)}}
	if n, _ := unix.Poll(poll, 0); n > 0 || unix.SetNonblock(fd, true) != nil {
		unix.Close(fd)
		return
	}
	go func() {
		f := os.NewFile(uintptr(fd), "output")
		defer f.Close()
		_, _ = io.Copy(io.Discard, f)
	}()
}
