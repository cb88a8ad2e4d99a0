package sandbox

import (
	"fmt"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"realm/spec/profile"
)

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

// verify judges the supervisor, whose confinement every command inherits.
func (s *Sandbox) verify() error {
	s.grafts.mu.RLock()
	defer s.grafts.mu.RUnlock()
	proc := fmt.Sprintf("/proc/%d", s.pid)
	view, err := observe(proc, true)
	if err != nil {
		return fmt.Errorf("read the container's state: %w", err)
	}
	want := s.expect
	if want.Host, err = observe("/proc/self", false); err != nil {
		return fmt.Errorf("read the shim's state: %w", err)
	}
	if err := profile.Verify(view, want); err != nil {
		return err
	}
	// The workspace had to be mounted by path, which may have been swapped.
	var mounted unix.Stat_t
	if err := unix.Stat(proc+"/root"+s.inside(s.config.Workspace), &mounted); err != nil {
		return fmt.Errorf("find the workspace in the container: %w", err)
	}
	if pin := s.config.Pin; mounted.Dev != pin.Dev || mounted.Ino != pin.Ino {
		return fmt.Errorf("the folder mounted at %s is not the workspace that was bound", s.config.Workspace)
	}
	return nil
}
