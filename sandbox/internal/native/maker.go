package native

// extern int realm_early_pid, realm_early_socket;
import "C"

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/layout"
	"realm/sandbox/internal/maker"
	"realm/sandbox/internal/supervisor"
)

// child is a running maker. It exits when its socket is closed.
type child struct {
	pid    int
	socket *os.File
}

// startMaker returns the maker that early.c has started, or else a new one.
// Containers are made one at a time, so nothing is locked.
func startMaker() (child, error) {
	if pid := int(C.realm_early_pid); pid != 0 {
		C.realm_early_pid = 0
		return child{pid, os.NewFile(uintptr(C.realm_early_socket), "maker")}, nil
	}
	path, err := layout.InitProgram()
	if err != nil {
		return child{}, err
	}
	ours, theirs, err := supervisor.SocketPair("maker")
	if err != nil {
		return child{}, err
	}
	defer theirs.Close()
	// libcontainer passes this variable on to the container's init.
	attributes := &syscall.ProcAttr{Env: []string{"GOMAXPROCS=1"}, Files: []uintptr{0, 2, 2, theirs.Fd()}}
	pid, err := syscall.ForkExec(path, []string{path, maker.Verb}, attributes)
	if err != nil {
		ours.Close()
		return child{}, fmt.Errorf("run %s: %w", path, err)
	}
	return child{pid, ours}, nil
}

// wait returns how a child of this process ended.
func wait(pid int) string {
	var status unix.WaitStatus
	for {
		switch _, err := unix.Wait4(pid, &status, 0, nil); {
		case errors.Is(err, unix.EINTR):
		case status.Signaled():
			return "signal: " + status.Signal().String()
		default:
			return fmt.Sprint("exit status ", status.ExitStatus())
		}
	}
}
