package run

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"realm/cmd/realmctl/internal/cli/base"
	"realm/shim/client"
)

// Relay passes this process's signals to a command, for as long as the program lasts.
type Relay struct {
	// catching is closed once the handlers are in place.
	catching chan struct{}
	started  chan *client.Process
	// hasTerminal is set before started is sent on.
	hasTerminal bool
}

// catchSignals returns at once: Go takes half a millisecond to install
// handlers, in which the session can be opened. A signal that comes before the
// command has started ends the context, with the exit status as its cause.
func catchSignals(ctx context.Context) (context.Context, *Relay) {
	ctx, giveUp := context.WithCancelCause(ctx)
	r := &Relay{catching: make(chan struct{}), started: make(chan *client.Process, 1)}
	go func() {
		// Each signal costs two switches of thread, so none is caught without need.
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
		close(r.catching)
		r.pass(signals, giveUp)
	}()
	return ctx, r
}

// start runs exec once no signal can be missed.
func (r *Relay) start(hasTerminal bool, exec func() (*client.Process, error)) (*client.Process, error) {
	<-r.catching
	process, err := exec()
	if err == nil {
		r.hasTerminal = hasTerminal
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
