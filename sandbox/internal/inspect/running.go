package inspect

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"realm/spec/profile"
)

// maxListed bounds the work that a command can make of a listing.
const maxListed = 200

// Running is a child of the supervisor: a command, or what one left behind.
type Running struct {
	// Pid is the host's.
	Pid int
	// UnsafeArgv is whatever the process has made of it.
	UnsafeArgv []string
}

// Children lists those of the supervisor.
func Children(supervisor int) (all []Running) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", supervisor))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			f, err := os.Open("/proc/" + child + "/cmdline")
			if err != nil {
				continue
			}
			line, _ := io.ReadAll(io.LimitReader(f, 4096))
			f.Close()
			// A zombie has an empty command line, and is left out.
			if pid, _ := strconv.Atoi(child); len(line) > 0 {
				argv := strings.Split(strings.TrimRight(string(line), "\x00"), "\x00")
				if len(argv) > 3 && argv[0] == profile.Supervisor && argv[1] == profile.Keep {
					argv = argv[3:]
				}
				all = append(all, Running{pid, argv})
			}
			if len(all) == maxListed {
				return all
			}
		}
	}
	slices.SortFunc(all, func(a, b Running) int { return a.Pid - b.Pid })
	return all
}

// Alone reports whether the supervisor is the only process of its container.
func Alone(supervisor int) bool {
	// No command can mount, so this is the container's own /proc.
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/root/proc", supervisor))
	return err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		pid, _ := strconv.Atoi(entry.Name())
		return pid > 1
	})
}
