package runtime

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"realm/sandbox"
	"realm/sandbox/egress"
	"realm/sandbox/internal/hosted"
)

// launch holds the flags that create and exec share.
type launch struct {
	pidFile, consoleSocket string
	preserved              int

	console *os.File
	extra   []*os.File
}

func (l *launch) declare(flags *flag.FlagSet) {
	flags.StringVar(&l.pidFile, "pid-file", "", "")
	flags.StringVar(&l.consoleSocket, "console-socket", "", "")
	flags.IntVar(&l.preserved, "preserve-fds", 0, "")
}

// prepare must run before the runtime opens anything that lasts, or a
// descriptor of its own could pass for one that it was asked to preserve.
func (l *launch) prepare() (err error) {
	for fd := 3; fd < 3+l.preserved; fd++ {
		// Go opens everything close-on-exec, and an inherited descriptor never has that flag. So
		// one that has it is the runtime's own.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return fmt.Errorf("--preserve-fds %d: descriptor %d was not passed in", l.preserved, fd)
		}
		l.extra = append(l.extra, os.NewFile(uintptr(fd), "preserved"))
	}
	if l.pidFile != "" {
		if l.pidFile, err = filepath.Abs(l.pidFile); err != nil {
			return err
		}
	}
	if l.consoleSocket == "" {
		return nil
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: l.consoleSocket})
	if err != nil {
		return fmt.Errorf("--console-socket: %w", err)
	}
	defer conn.Close()
	l.console, err = conn.File()
	return err
}

// process takes from p only what to run and as whom. Capabilities, labels and
// rlimits are left unset, so that those of the container's config apply.
func (l *launch) process(p *specs.Process) (*libcontainer.Process, error) {
	if len(p.Args) == 0 {
		return nil, errors.New("the process has no arguments")
	}
	if p.Terminal != (l.console != nil) {
		return nil, errors.New("a terminal and --console-socket go together")
	}
	process := hosted.ProcessOf(p)
	process.ExtraFiles, process.ConsoleSocket = l.extra, l.console
	if !p.Terminal {
		process.Stdin, process.Stdout, process.Stderr = os.Stdin, os.Stdout, os.Stderr
	} else if size := p.ConsoleSize; size != nil {
		process.ConsoleWidth, process.ConsoleHeight = uint16(size.Width), uint16(size.Height)
	}
	return process, nil
}

// withProxy points a process at its session's proxy. Podman passes on the host's proxy
// variables, which lead nowhere inside. Appending overrides them, since a variable's last value counts.
func withProxy(env []string, network map[string]string) []string {
	for name, value := range network {
		env = append(env, name+"="+value)
	}
	return env
}

func (l *launch) writePid(pid int) error {
	if l.pidFile == "" {
		return nil
	}
	return replaceFile(l.pidFile, []byte(strconv.Itoa(pid)))
}

// execute is the verb exec.
func execute(in *invocation, flags *flag.FlagSet) func([]string) error {
	var l launch
	l.declare(flags)
	file, detach, tty := flags.String("process", "", ""), flags.Bool("detach", false, ""), flags.Bool("tty", false, "")
	flags.StringVar(file, "p", "", "")
	flags.BoolVar(detach, "d", false, "")
	flags.BoolVar(tty, "t", false, "")
	return in.onContainer(math.MaxInt, func(c *libcontainer.Container, argv []string) error {
		if err := l.prepare(); err != nil {
			return err
		}
		if status, err := c.Status(); err != nil {
			return err
		} else if status == libcontainer.Stopped || status == libcontainer.Paused {
			return fmt.Errorf("cannot exec in a %s container", status)
		}
		record, err := hosted.LoadRecord(filepath.Join(in.root, c.ID()))
		if err != nil {
			return err
		}
		p := &specs.Process{}
		if *file == "" {
			p = record.Process
			p.Args, p.Terminal = argv, *tty
		} else if err := readJSON(*file, p); err != nil {
			return err
		} else if record.Workspace != "" {
			// A record written by an earlier release has no NetworkEnv.
			if record.NetworkEnv == nil {
				record.NetworkEnv = sandbox.NetworkEnvironment(egress.Grants{})
			}
			p.Env = withProxy(p.Env, record.NetworkEnv)
		}
		process, err := l.process(p)
		if err != nil {
			return err
		}
		if err := c.Start(process); err != nil {
			return err
		}
		pid, err := process.Pid()
		if err == nil {
			err = l.writePid(pid)
		}
		if err != nil {
			return errors.Join(err, process.Signal(unix.SIGKILL))
		} else if *detach {
			return nil
		}
		return wait(process)
	})
}

func wait(process *libcontainer.Process) error {
	ended, err := process.Wait()
	if ended == nil {
		return err
	}
	if status := ended.Sys().(syscall.WaitStatus); status.Signaled() {
		return exitStatus(128 + status.Signal())
	}
	return exitStatus(ended.ExitCode())
}

var rlimitNumbers = map[string]int{
	"RLIMIT_AS": unix.RLIMIT_AS, "RLIMIT_CORE": unix.RLIMIT_CORE, "RLIMIT_CPU": unix.RLIMIT_CPU,
	"RLIMIT_DATA": unix.RLIMIT_DATA, "RLIMIT_FSIZE": unix.RLIMIT_FSIZE, "RLIMIT_LOCKS": unix.RLIMIT_LOCKS,
	"RLIMIT_MEMLOCK": unix.RLIMIT_MEMLOCK, "RLIMIT_MSGQUEUE": unix.RLIMIT_MSGQUEUE, "RLIMIT_NICE": unix.RLIMIT_NICE,
	"RLIMIT_NOFILE": unix.RLIMIT_NOFILE, "RLIMIT_NPROC": unix.RLIMIT_NPROC, "RLIMIT_RSS": unix.RLIMIT_RSS,
	"RLIMIT_RTPRIO": unix.RLIMIT_RTPRIO, "RLIMIT_RTTIME": unix.RLIMIT_RTTIME,
	"RLIMIT_SIGPENDING": unix.RLIMIT_SIGPENDING, "RLIMIT_STACK": unix.RLIMIT_STACK,
}

func rlimits(given []specs.POSIXRlimit) ([]configs.Rlimit, error) {
	var all []configs.Rlimit
	for _, r := range given {
		number, ok := rlimitNumbers[r.Type]
		if !ok {
			return nil, fmt.Errorf("unknown rlimit %q", r.Type)
		}
		// A real-time priority would go around the CPU limit.
		if number == unix.RLIMIT_RTPRIO {
			r.Soft, r.Hard = 0, 0
		}
		all = append(all, configs.Rlimit{Type: number, Soft: r.Soft, Hard: r.Hard})
	}
	return all, nil
}
