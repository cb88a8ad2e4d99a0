// Package keeper gives a command on a terminal the job control that a shell
// would. It runs inside, with no right that the command lacks.
//
// The kernel discards SIGTSTP in a process group that has no parent in its own
// session, and the supervisor is in another. A program that stops itself on
// Ctrl-Z would then wait for ever to be continued.
package keeper

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Run takes a mark and a command. It prints the mark whenever the command has
// stopped, and ends as the command does.
func Run(args []string) error {
	if len(args) < 2 {
		return errors.New("keep takes a mark and a command")
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGCONT)
	cmd := exec.Command(args[1], args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdin, os.Stdout, os.Stderr, &syscall.SysProcAttr{Foreground: true}
	if err := cmd.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "realm:", err)
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, exec.ErrNotFound) {
			os.Exit(127)
		}
		os.Exit(126)
	}
	// We print the mark from the background, where SIGTTOU could stop us. Ignore it only
	// after Start, or the command would inherit that.
	signal.Ignore(unix.SIGTTOU)
	go func() {
		for s := range signals {
			_ = unix.Kill(-cmd.Process.Pid, s.(syscall.Signal))
		}
	}()
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(cmd.Process.Pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case status.Stopped():
			_, _ = os.Stdout.WriteString(args[0])
		case status.Signaled():
			dieOf(status.Signal())
		default:
			os.Exit(status.ExitStatus())
		}
	}
}

// dieOf ends this process by the signal s. os/signal cannot restore the default action
// of SIGSEGV and its like, so this calls rt_sigaction itself.
func dieOf(s unix.Signal) {
	var defaultAction [4]uint64
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	// Sent to this thread, it arrives before the call returns.
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), s)
	os.Exit(128 + int(s))
}
