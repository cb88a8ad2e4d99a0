// Package inspect reads from the host's /proc what a container is and what runs
// in it. It asks the kernel, never the supervisor, and what a process says of
// itself stays untrusted text.
package inspect

import (
	"fmt"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"

	"realm/spec/profile"
)

// Verify compares the confinement of a container's first process with the profile.
func Verify(pid int, want profile.Expect) error {
	view, err := observe(fmt.Sprintf("/proc/%d", pid), true)
	if err != nil {
		return fmt.Errorf("read the container's state: %w", err)
	}
	if want.Host, err = observe("/proc/self", false); err != nil {
		return fmt.Errorf("read the shim's state: %w", err)
	}
	return profile.Verify(view, want)
}

// MountsAt counts the mounts that are stacked on a path in the container of pid.
func MountsAt(pid int, path string) (n int) {
	view, _ := observe(fmt.Sprintf("/proc/%d", pid), true)
	for _, m := range view.Mounts {
		if m.Target == path {
			n++
		}
	}
	return n
}

// observe reads the kernel's view of a process, given its folder under /proc.
func observe(proc string, withMounts bool) (profile.View, error) {
	v := profile.View{Status: map[string]string{}, Namespaces: map[string]string{}}
	status, err := os.ReadFile(proc + "/status")
	if err != nil {
		return v, err
	}
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		v.Status[name] = strings.TrimSpace(value)
	}
	for _, ns := range profile.Namespaces() {
		if v.Namespaces[ns], err = os.Readlink(proc + "/ns/" + ns); err != nil {
			return v, err
		}
	}
	if !withMounts {
		return v, nil
	}
	f, err := os.Open(proc + "/mountinfo")
	if err != nil {
		return v, err
	}
	defer f.Close()
	mounts, err := mountinfo.GetMountsFromReader(f, nil)
	for _, m := range mounts {
		v.Mounts = append(v.Mounts, profile.MountView{
			Target:     m.Mountpoint,
			Type:       m.FSType,
			Options:    strings.Split(m.Options, ","),
			Propagates: strings.Contains(m.Optional, "shared:") || strings.Contains(m.Optional, "master:"),
		})
	}
	return v, err
}
