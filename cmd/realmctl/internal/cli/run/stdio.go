package run

import (
	"context"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
	"realm/shim/tool"
)

// Attach runs a command on this process's own streams and signals, joining the session
// if c was only connected. The streams are copied, never passed inside: a command
// could keep a descriptor of the user's terminal, or reopen a file's for writing.
func (r *Runner) Attach(ctx context.Context, c *client.Client, params tool.ExecParams, signals *Relay) (result *tool.ExecResult, err error) {
	var process *client.Process
	started := make(chan struct{})
	command := client.Command{ExecParams: params, Input: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	command.Join = c.Opened().ShimPid == 0
	// A job that the user's shell has put in the background runs beside their own work.
	command.Background = r.Background || !InForeground()
	if r.JSON {
		command.Stdout = nil
	} else if sameFile(os.Stdout, os.Stderr) {
		command.Stderr = nil
	}
	if !r.JSON && onTerminal() && InForeground() {
		// First, or a resize could be missed, and a signal could leave the terminal raw.
		signals.catch()
		rows, columns := terminalSize()
		command.Terminal = &tool.Terminal{Rows: rows, Columns: columns, Name: os.Getenv("TERM")}
		var raw rawTerminal
		if err := raw.take(); err != nil {
			return nil, err
		}
		defer func() { raw.release(result != nil && (err != nil || result.Signal != "" && r.StopMark != "")) }()
		if r.StopMark != "" {
			command.Stdout = &markWatcher{Writer: os.Stdout, mark: []byte(r.StopMark), stopped: func() {
				<-started
				raw.suspend()
				process.Resize(terminalSize())
				process.Signal(unix.SIGCONT)
			}}
		}
	} else if term.IsTerminal(0) {
		command.Input = sharedTerminal{}
	}
	if term.IsTerminal(2) {
		command.Progress = func(message string) {
			// A raw terminal does not return its cursor by itself.
			if base.Warn(message, ""); command.Terminal != nil {
				_, _ = os.Stderr.WriteString("\r")
			}
		}
	}

	process, err = signals.start(ctx, c, command)
	if err != nil {
		return nil, err
	}
	close(started)
	ended, err := process.Wait()
	return &ended, err
}

func onTerminal() bool { return term.IsTerminal(0) && term.IsTerminal(1) }

func sameFile(a, b *os.File) bool {
	first, err1 := a.Stat()
	second, err2 := b.Stat()
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}

func terminalSize() (rows, columns uint16) {
	width, height, _ := term.GetSize(1)
	return uint16(height), uint16(width)
}

// InForeground is also true of a terminal that is not the controlling one,
// which has no job control.
func InForeground() bool {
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
		if mode.Lflag&unix.ICANON != 0 && InForeground() {
			return os.Stdin.Read(p)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
