package maker

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// warmCgroupLock moves the maker into the cgroup that it is in already, which
// changes nothing. The kernel makes such a move wait for an RCU grace period, 10
// to 20 ms, unless there was one just before. So the wait is spent while the shim
// starts, and the move is repeated until libcontainer has made its own.
func warmCgroupLock() {
	own, _ := cgroups.ParseCgroupFile("/proc/self/cgroup")
	dir := filepath.Join("/sys/fs/cgroup", own[""])
	if path, v1 := own["pids"]; v1 {
		dir = filepath.Join("/sys/fs/cgroup/pids", path)
	}
	procs := filepath.Join(dir, cgroups.CgroupProcesses)
	if unix.Access(procs, unix.W_OK) != nil {
		return
	}
	// In a container, the path may be the host's name for another cgroup.
	if members, _ := cgroups.GetPids(dir); !slices.Contains(members, os.Getpid()) {
		return
	}
	// Each move holds up every fork on the host for microseconds, so they are few.
	for range 10 {
		if cgroups.WriteFile(dir, cgroups.CgroupProcesses, strconv.Itoa(os.Getpid())) != nil {
			return
		}
		time.Sleep(3 * time.Millisecond)
	}
}
