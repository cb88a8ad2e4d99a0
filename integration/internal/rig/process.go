package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Eventually waits until done. The limit is only there to end a failing test.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	await(t, time.Minute, what, done)
}

// Patiently is Eventually for work that takes minutes.
func Patiently(t testing.TB, what string, done func() bool) {
	t.Helper()
	await(t, 30*time.Minute, what, done)
}

func await(t testing.TB, limit time.Duration, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// stat returns the fields of /proc/PID/stat from the state on.
func stat(pid int) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
}

// Alive reports whether pid runs. A zombie does not.
func Alive(pid int) bool {
	fields := stat(pid)
	return len(fields) > 0 && fields[0] != "Z"
}

func pids() []int {
	entries, _ := os.ReadDir("/proc")
	var all []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			all = append(all, pid)
		}
	}
	return all
}

// Descendants lists the live processes below pid, parents first. Below a
// shim, the first is the supervisor.
func Descendants(pid int) []int {
	children := map[string][]int{}
	for _, p := range pids() {
		if fields := stat(p); len(fields) > 1 && fields[0] != "Z" {
			children[fields[1]] = append(children[fields[1]], p)
		}
	}
	found := []int{pid}
	for i := 0; i < len(found); i++ {
		found = append(found, children[strconv.Itoa(found[i])]...)
	}
	// Pids wrap around, so their order does not put a mounter after its supervisor.
	if len(found) > 2 && IsMounter(found[1]) {
		found[1], found[2] = found[2], found[1]
	}
	return found[1:]
}

// IsMounter reports whether pid is a shim's mounter.
func IsMounter(pid int) bool {
	cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return string(cmdline) == "realm-shim\x00mask\x00"
}

// Processes lists the rig's shims, and every process of their containers. It
// leaves out the mounters, which start when they will.
func (r *Rig) Processes() []int { return slices.DeleteFunc(r.AllProcesses(), IsMounter) }

// AllProcesses is Processes with the mounters. It knows a container's processes
// by the workspace in their mounts.
func (r *Rig) AllProcesses() []int {
	return slices.DeleteFunc(pids(), func(pid int) bool {
		cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if strings.Contains(string(cmdline), "realm-shim\x00serve\x00"+r.Base) {
			return !Alive(pid)
		}
		mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid))
		return !strings.Contains(string(mounts), "/.realm/shadow"+r.Base)
	})
}

// Cgroups lists the cgroups whose name holds part.
func Cgroups(part string) []string {
	var found []string
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(entry.Name(), part) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// Leftovers lists what the workspace's sessions have: processes, cgroups,
// sockets, locks and records.
func (r *Rig) Leftovers() []string {
	found := Cgroups(r.Target().Key())
	for _, pid := range r.AllProcesses() {
		cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		found = append(found, fmt.Sprintf("process %d %q", pid, cmdline))
	}
	for _, folder := range []string{"run", "sessions"} {
		files, _ := filepath.Glob(filepath.Join(r.State, folder, "*"))
		found = append(found, files...)
	}
	return found
}

// AwaitNothingLeft waits until the session has ended and left nothing.
func (r *Rig) AwaitNothingLeft() {
	r.T.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			r.T.Logf("left behind: %q", left)
		}
	}()
	Eventually(r.T, "nothing of the session is left", func() bool {
		left = r.Leftovers()
		return len(left) == 0
	})
}

// MemoryKiB returns a line of /proc/PID/smaps_rollup, such as "Pss".
func MemoryKiB(t testing.TB, pid int, name string) (size int) {
	t.Helper()
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	Must(t, err)
	_, line, _ := strings.Cut(string(data), "\n"+name+":")
	_, err = fmt.Sscan(line, &size)
	Must(t, err)
	return size
}

// FirstChild returns pid's oldest child but a mounter, or 0. It is quick enough to catch a
// process in mid-step.
func FirstChild(pid int) (oldest int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(data)) {
			if child, _ := strconv.Atoi(field); (oldest == 0 || child < oldest) && !IsMounter(child) {
				oldest = child
			}
		}
	}
	return oldest
}
