package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// attach runs a command on this process's own streams and signals. The streams
// are copied, never passed inside: a command could keep a descriptor of the
// user's terminal, or reopen a file's for writing.
func attach(ctx context.Context, c *client.Client, params tool.ExecParams) (*tool.ExecResult, error) {
	command := client.Command{ExecParams: params, Input: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if sameFile(os.Stdout, os.Stderr) {
		command.Stderr = nil
	}
	if term.IsTerminal(0) && term.IsTerminal(1) && inForeground() {
		rows, columns := terminalSize()
		command.Terminal = &tool.Terminal{Rows: rows, Columns: columns, Name: os.Getenv("TERM")}
		saved, err := term.MakeRaw(0)
		if err != nil {
			return nil, spec.Errorf(spec.IOFailed, "cannot set up the terminal: %w", err)
		}
		defer func() { _ = term.Restore(0, saved) }()
	} else if term.IsTerminal(0) {
		command.Input = sharedTerminal{}
	}
	if term.IsTerminal(2) {
		command.Progress = func(message string) {
			// A raw terminal does not return its cursor by itself.
			if warn(message, ""); command.Terminal != nil {
				_, _ = os.Stderr.WriteString("\r")
			}
		}
	}

	// Catching SIGPIPE turns a closed stdout into an error, which the command
	// then meets itself.
	signals := make(chan os.Signal, 16)
	caught := []os.Signal{unix.SIGPIPE, unix.SIGWINCH}
	for _, s := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
		if !signal.Ignored(s) {
			caught = append(caught, s)
		}
	}
	signal.Notify(signals, caught...)
	starting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	started := make(chan *client.Process, 1)
	go relaySignals(signals, started, giveUp, command.Terminal != nil)

	process, err := c.Exec(starting, command)
	if err != nil {
		return nil, err
	}
	started <- process
	result, err := process.Wait()
	return &result, err
}

// relaySignals lasts as long as the program. Before the command has started, a
// signal cancels it; after it has exited, a signal ends a wait for a slow reader.
func relaySignals(signals <-chan os.Signal, started <-chan *client.Process, giveUp func(), hasTerminal bool) {
	var process *client.Process
	for s := range signals {
		if process == nil {
			// The command may be running already, with its start not yet heard of.
			select {
			case process = <-started:
			case <-time.After(200 * time.Millisecond):
			}
		}
		switch number := s.(syscall.Signal); {
		case number == unix.SIGWINCH && process != nil && hasTerminal:
			process.Resize(terminalSize())
		case number == unix.SIGWINCH, number == unix.SIGPIPE:
		case process == nil:
			giveUp()
		default:
			select {
			case <-process.Exited():
				if !hasTerminal {
					os.Exit(128 + int(number))
				}
			default:
				process.Signal(number)
			}
		}
	}
}

func sameFile(a, b *os.File) bool {
	first, err1 := a.Stat()
	second, err2 := b.Stat()
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}

func terminalSize() (rows, columns uint16) {
	width, height, _ := term.GetSize(1)
	return uint16(height), uint16(width)
}

// inForeground is also true of a terminal that is not the controlling one,
// which has no job control.
func inForeground() bool {
	group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err != nil || group == unix.Getpgrp()
}

// sharedTerminal reads stdin only while no other program wants it. A pager at
// the end of the pipeline takes the terminal out of line mode, and a background
// job would be stopped for reading.
type sharedTerminal struct{}

func (sharedTerminal) Read(p []byte) (int, error) {
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, -1); err != nil {
			continue
		}
		mode, err := unix.IoctlGetTermios(0, unix.TCGETS)
		if err != nil {
			return 0, io.EOF
		}
		if mode.Lflag&unix.ICANON != 0 && inForeground() {
			return os.Stdin.Read(p)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
