package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"realm/integration/internal/rig"
)

// terminal is the user's side of a pseudo-terminal.
type terminal struct {
	t      *testing.T
	master *os.File
	fd     int
	unread string
}

func startOnTerminal(t *testing.T, r *rig.Rig, cmd *exec.Cmd) *terminal {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	rig.Must(t, err)
	term := &terminal{t: t, master: os.NewFile(uintptr(fd), "terminal"), fd: fd}
	rig.Must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	rig.Must(t, err)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	rig.Must(t, err)
	defer slave.Close()
	rig.Must(t, slave.Chown(r.UID, -1))
	term.resize(24, 80)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	rig.Must(t, cmd.Start())
	t.Cleanup(func() {
		term.master.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return term
}

func (term *terminal) resize(rows, columns uint16) {
	rig.Must(term.t, unix.IoctlSetWinsize(term.fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
}

func (term *terminal) send(keys string) {
	_, err := term.master.WriteString(keys)
	rig.Must(term.t, err)
}

func (term *terminal) expect(text string) {
	term.t.Helper()
	rig.Must(term.t, term.master.SetReadDeadline(time.Now().Add(time.Minute)))
	for buffer := make([]byte, 4096); !strings.Contains(term.unread, text); {
		n, err := term.master.Read(buffer)
		if term.unread += string(buffer[:n]); err != nil {
			term.t.Fatalf("want %q, got %q (%v)", text, term.unread, err)
		}
	}
	_, term.unread, _ = strings.Cut(term.unread, text)
}

func TestShellHasARealTerminal(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		shell := r.Command("realmctl", "shell")
		term := startOnTerminal(t, r, shell)
		term.expect("(realm)")
		term.send("stty size\n")
		term.expect("24 80")
		term.resize(50, 132)
		term.send(`until [ "$(stty size)" = "50 132" ]; do sleep 0.02; done; echo re''sized` + "\n")
		term.expect("resized")
		term.send(`python3 -c 'import time; print("sle" + "eping"); [time.sleep(0.1) for _ in range(3000)]'` + "\n")
		term.expect("sleeping")
		term.send("\x03")
		term.expect("KeyboardInterrupt")
		term.send("exit 9\n")
		if _ = shell.Wait(); shell.ProcessState.ExitCode() != 9 {
			t.Errorf("the shell ended with %v", shell.ProcessState)
		}
		if mode, err := unix.IoctlGetTermios(term.fd, unix.TCGETS); err != nil || mode.Lflag&unix.ICANON == 0 {
			t.Errorf("the terminal was left raw (%v)", err)
		}
	})
}

func TestPagerKeepsTheKeyboard(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Env = append(r.Env, "TERM=xterm")
		term := startOnTerminal(t, r, r.Command("sh", "-c", "realmctl exec -- yes paged | less; echo finished"))
		term.expect("paged")
		term.send("q")
		term.expect("finished")
	})
}
