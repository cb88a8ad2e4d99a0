package run

import (
	"bytes"
	"crypto/rand"
	"io"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"realm/spec"
)

// plainModes undoes what a full-screen program turns on. The cursor is saved
// first, so that leaving the second screen does not move it on the first.
const plainModes = "\x1b[?2026l\x1b7\x1b[r\x1b[?1049l\x1b8\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[<u\x1b[>4m\x1b[m\r\n"

// rawTerminal is the user's, while a command inside has the keyboard.
type rawTerminal struct{ saved *term.State }

func (t *rawTerminal) take() (err error) {
	if t.saved, err = term.MakeRaw(0); err != nil {
		return spec.Errorf(spec.IOFailed, "cannot set up the terminal: %w", err)
	}
	return nil
}

// release also resets the modes if the command had no chance to.
func (t *rawTerminal) release(cutShort bool) {
	if cutShort {
		_, _ = os.Stdout.WriteString(plainModes)
	}
	if t.saved != nil {
		_ = term.Restore(0, t.saved)
	}
}

// suspend stops this job as Ctrl-Z would, and returns once it has the terminal again.
func (t *rawTerminal) suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	t.release(false)
	// The terminal's answer to a command's query is not for the user's shell.
	_ = unix.IoctlSetInt(0, unix.TCFLSH, unix.TCIFLUSH)
	_ = unix.Kill(0, unix.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(time.Second):
		// Without a shell above to continue it, the kernel stops nothing.
	}
	// After bg, this stops the job again until fg.
	_ = t.take()
}

// NewStopMark is an escape sequence that terminals pass over.
func NewStopMark() string { return "\x1b_" + rand.Text() + "\x1b\\" }

// markWatcher passes output on, and calls stopped in place of each mark.
type markWatcher struct {
	io.Writer
	mark    []byte
	stopped func()
	// held is the end of the last write, which may be a mark's beginning.
	held []byte
}

func (w *markWatcher) Write(p []byte) (int, error) {
	rest := slices.Concat(w.held, p)
	for {
		before, after, found := bytes.Cut(rest, w.mark)
		keep := 0
		for n := 1; !found && n < len(w.mark); n++ {
			if bytes.HasSuffix(before, w.mark[:n]) {
				keep = n
			}
		}
		w.held, rest = before[len(before)-keep:], after
		if _, err := w.Writer.Write(before[:len(before)-keep]); err != nil || !found {
			return len(p), err
		}
		w.stopped()
	}
}
