package sandbox

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/gate"
	"realm/sandbox/internal/supervisor"
	"realm/spec"
	"realm/spec/profile"
)

const timeoutSlack = time.Second

// Command is what to run.
type Command struct {
	Argv []string
	// Dir is absolute, as seen inside.
	Dir      string
	Terminal *Terminal
	// MergeStderr sends stderr where stdout goes, which keeps their order.
	MergeStderr bool
	// EndsTree leaves none of the command's session behind when it exits.
	EndsTree bool
	// Call is the number under which the write gate names the command's changes.
	Call uint64
	// Env holds further variables, over the session's.
	Env map[string]string
	// Settings are the user's, as package personal picks them. They go below the session's variables.
	Settings map[string]string
	// Timeout, unless zero, is for the caller to enforce. Should the shim be
	// stopped, the supervisor does so a little later.
	Timeout time.Duration
	// StopMark, with a Terminal, lets the command be suspended: when it is, this
	// text follows its output. SIGCONT resumes it.
	StopMark string
}

// Terminal asks for a pseudo-terminal of the container's own.
type Terminal struct {
	Rows, Columns uint16
	// Name is the value of TERM.
	Name string
}

// Process is a started command. Release must follow.
type Process struct {
	// Streams are the caller's to close: pipes for stdin and stdout, or the
	// terminal's master; then a pipe for stderr unless merged. They do not block.
	Streams []*os.File

	sandbox *Sandbox
	id      uint64
	replies chan supervisor.Reply
}

// Exit is how a command ended.
type Exit struct {
	// Code is the status, or 128 plus the signal.
	Code int
	// Signal is 0 unless one ended the command.
	Signal  unix.Signal
	Notices []spec.Notice
	// StandIns are the paths whose stand-ins were read since the last command ended.
	StandIns []string
}

// Run starts c. A program that cannot be found or run is no error: it exits
// with 127 or 126, as under a shell.
func (s *Sandbox) Run(ctx context.Context, c Command) (*Process, error) {
	c.Dir = s.inside(c.Dir)
	request := &supervisor.Command{Dir: c.Dir, MergeStderr: c.MergeStderr, EndsTree: c.EndsTree}
	if c.Call != 0 {
		request.Mark = gate.MarkBase + c.Call
	}
	// An engine's container has its rlimits already, and may share its uid,
	// and so its count of processes, with the host.
	if s.config.Hosted == nil {
		s.limits.Restrict(request, s.gate != nil)
	} else if err := s.config.Hosted.CheckStarted(); err != nil {
		return nil, err
	}
	if c.Timeout > 0 {
		request.KillAfter = c.Timeout + timeoutSlack
	}
	if c.Terminal != nil && c.StopMark != "" {
		c.Argv = append([]string{profile.Supervisor, profile.Keep, c.StopMark}, c.Argv...)
	}
	env, kinds := append(s.withSettings(overlay(s.environ(), c.Env), c.Settings), "PWD="+c.Dir), []uint32{unix.S_IFIFO, unix.S_IFIFO}
	if t := c.Terminal; t != nil {
		request.Terminal = &supervisor.Terminal{Rows: t.Rows, Columns: t.Columns}
		if !slices.ContainsFunc(env, func(v string) bool { return strings.HasPrefix(v, "TERM=") }) {
			env = append(env, "TERM="+t.Name)
		}
		kinds = []uint32{unix.S_IFCHR}
	}
	if !c.MergeStderr {
		kinds = append(kinds, unix.S_IFIFO)
	}
	request.Argv, request.Env = c.Argv, env

	p := &Process{sandbox: s}
	s.starting.RLock()
	if !s.closed {
		p.id, p.replies = s.link.Begin(supervisor.Request{Op: supervisor.Spawn, Command: request})
	}
	s.starting.RUnlock()
	if p.replies == nil {
		return nil, lostIfBroken(supervisor.ErrBroken)
	}
	r, err := s.link.Await(ctx, p.replies)
	if err == nil {
		err = s.spawnError(r, c)
	}
	if err == nil {
		p.Streams, err = adopt(r.FDs, kinds...)
	}
	if err != nil {
		p.Kill()
		p.Release()
		return nil, lostIfBroken(err)
	}
	return p, nil
}

func (s *Sandbox) spawnError(r supervisor.Reply, c Command) error {
	if r.Errno == 0 {
		return nil
	}
	supervisor.CloseAll(r.FDs)
	switch {
	case r.BadDir:
		return spec.Errorf(spec.NotFound, "cannot run in %q: %w", c.Dir, r.Errno).WithHint("choose a folder of the workspace")
	case r.Errno == unix.EAGAIN:
		full := s.limits.PidsNotice()
		return spec.Errorf(spec.LimitExceeded, "%s", full.Message).WithHint("%s", full.Hint)
	}
	return spec.Errorf(spec.LimitExceeded, "the sandbox could not start the command: %w", r.Errno).
		WithHint("end some of the session's processes, or run `realmctl down`")
}

// adopt takes descriptors from the supervisor, if they are of the kinds asked for.
func adopt(fds []int, kinds ...uint32) ([]*os.File, error) {
	ok := slices.EqualFunc(fds, kinds, func(fd int, kind uint32) bool {
		var st unix.Stat_t
		return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == kind && unix.SetNonblock(fd, true) == nil
	})
	if !ok {
		supervisor.CloseAll(fds)
		return nil, errors.New("the supervisor sent the wrong descriptors")
	}
	files := make([]*os.File, len(fds))
	for i, fd := range fds {
		files[i] = os.NewFile(uintptr(fd), "sandbox")
	}
	return files, nil
}

func lostIfBroken(err error) error {
	if errors.Is(err, supervisor.ErrBroken) {
		return spec.Errorf(spec.SandboxLost, "the sandbox ended while the command ran")
	}
	return err
}

// Wait returns when the command's first process has exited, whoever still
// holds its output.
func (p *Process) Wait(ctx context.Context) (Exit, error) {
	r, err := p.sandbox.link.Await(ctx, p.replies)
	if err != nil {
		return Exit{}, lostIfBroken(err)
	}
	supervisor.CloseAll(r.FDs)
	if g := p.sandbox.gate; g != nil {
		g.Flush()
	}
	status := unix.WaitStatus(r.Value)
	exit := Exit{Code: status.ExitStatus()}
	if !status.Exited() {
		exit.Signal = unix.Signal(status & 0x7f)
		exit.Code = 128 + int(exit.Signal)
	}
	if exit.StandIns = p.sandbox.standIns.read(); exit.Code != 0 {
		exit.Notices = p.sandbox.limits.Notices()
	}
	return exit, nil
}

func (p *Process) send(op supervisor.Op, arg int) {
	p.sandbox.link.Send(supervisor.Request{Op: op, ID: p.id, Arg: arg})
}

// Signal goes to the command's process group.
func (p *Process) Signal(signal unix.Signal) { p.send(supervisor.Signal, int(signal)) }

// Kill ends the command's session and whatever still descends from it.
func (p *Process) Kill() { p.send(supervisor.Kill, 0) }

// CloseOutput says that nobody will read stream 1 or 2, so that the command
// gets SIGPIPE once the caller has closed its end too.
func (p *Process) CloseOutput(stream int) { p.send(supervisor.CloseOutput, stream) }

// Release says that the caller has read what it wants. What background
// processes write from then on is discarded.
func (p *Process) Release() {
	p.send(supervisor.Release, 0)
	p.sandbox.link.Forget(p.id)
}
