package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

type process struct{ pid, parent, session int }

// processes lists the namespace's processes, less the supervisor.
func processes() []process {
	entries, _ := os.ReadDir("/proc")
	self := os.Getpid()
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == self {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue
		}
		// The name, in parentheses, may itself hold any character.
		p := process{pid: pid}
		var state string
		var group int
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.parent, &group, &p.session); err == nil {
			all = append(all, p)
		}
	}
	return all
}

// killTree ends a session and whatever still descends from it. All are stopped
// before any is killed: a killed parent would hand its children to PID 1, and
// a running one could fork faster than /proc is read.
func killTree(session int) {
	_ = unix.Kill(-session, unix.SIGSTOP)
	doomed := map[int]bool{}
	// The bound matters only if something outside the tree keeps waking it.
	for round, grew := 0, true; grew && round < 100; round++ {
		grew = false
		for _, p := range processes() {
			if !doomed[p.pid] && (p.session == session || doomed[p.parent]) {
				doomed[p.pid], grew = true, true
				_ = unix.Kill(p.pid, unix.SIGSTOP)
			}
		}
	}
	_ = unix.Kill(-session, unix.SIGKILL)
	for pid := range doomed {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}
