package run

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
)

// Relay passes this process's signals to a command, for as long as the program lasts.
type Relay struct {
	// catch returns once the handlers are in place. It can be repeated.
	catch   func()
	started chan *client.Process
	// hasTerminal is set before started is sent on.
	hasTerminal bool
}

// catchAfter is above the time that a live session takes to open.
const catchAfter = 2 * time.Millisecond

// catchSignals does not catch them yet. Go takes half a millisecond to install
// handlers, which is best spent waiting for a slow session or the command's
// start. Until then a signal has Go's default effect, and one that ends this process
// ends the command too. Later, but before the command has started, one ends the
// context, with the exit status as its cause.
func catchSignals(ctx context.Context) (context.Context, *Relay) {
	ctx, giveUp := context.WithCancelCause(ctx)
	r := &Relay{started: make(chan *client.Process, 1)}
	r.catch = sync.OnceFunc(func() {
		// Catching SIGPIPE turns a closed stdout into an error, which the command
		// then meets itself.
		caught := []os.Signal{unix.SIGPIPE}
		if term.IsTerminal(1) {
			caught = append(caught, unix.SIGWINCH)
		}
		for _, s := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
			if !signal.Ignored(s) {
				caught = append(caught, s)
			}
		}
		signals := make(chan os.Signal, 16)
		signal.Notify(signals, caught...)
		go r.pass(signals, giveUp)
	})
	time.AfterFunc(catchAfter, r.catch)
	return ctx, r
}

// start runs the command. No input or output passes until signals do.
func (r *Relay) start(ctx context.Context, c *client.Client, command client.Command) (*client.Process, error) {
	command.Sent = r.catch
	process, err := c.Exec(ctx, command)
	if err == nil {
		r.hasTerminal = command.Terminal != nil
		r.started <- process
	}
	return process, err
}

// pass lets a signal that comes after the command's exit end a wait for a slow reader.
func (r *Relay) pass(signals <-chan os.Signal, giveUp context.CancelCauseFunc) {
	var process *client.Process
	for s := range signals {
		if process == nil {
			// The command may be running already, with its start not yet heard of.
			select {
			case process = <-r.started:
			case <-time.After(200 * time.Millisecond):
			}
		}
		switch number := s.(syscall.Signal); {
		case number == unix.SIGWINCH && process != nil && r.hasTerminal:
			process.Resize(terminalSize())
		case number == unix.SIGWINCH, number == unix.SIGPIPE:
		case process == nil:
			giveUp(base.ExitStatus(128 + number))
		default:
			select {
			case <-process.Exited():
				if !r.hasTerminal {
					os.Exit(128 + int(number))
				}
			default:
				process.Signal(number)
			}
		}
	}
}
