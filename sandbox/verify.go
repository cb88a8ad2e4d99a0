package sandbox

import (
	"fmt"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/inspect"
	"realm/spec"
)

// verify judges the supervisor, whose confinement every command inherits.
func (s *Sandbox) verify() error {
	s.grafts.mu.RLock()
	defer s.grafts.mu.RUnlock()
	if err := inspect.Verify(s.pid, s.expect); err != nil {
		return err
	}
	// The workspace had to be mounted by path, which may have been swapped.
	var mounted unix.Stat_t
	if err := unix.Stat(s.rootPath()+s.inside(s.config.Workspace), &mounted); err != nil {
		return fmt.Errorf("find the workspace in the container: %w", err)
	}
	if pin := s.config.Pin; mounted.Dev != pin.Dev || mounted.Ino != pin.Ino {
		return fmt.Errorf("the folder mounted at %s is not the workspace that was bound", s.config.Workspace)
	}
	return nil
}

// verifyGitMounts looks at the mounts of an outside git folder once they are
// made. They had to be made by path, and a command in the main checkout's own
// sandbox may have swapped a link in for that moment.
func (s *Sandbox) verifyGitMounts() error {
	gitDir := s.config.Policy.GitDir
	if gitDir == "" {
		return nil
	}
	root, err := unix.Open(fmt.Sprintf("/proc/%d/root", s.pid), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	for _, m := range s.config.Policy.Mounts {
		if !spec.Within(gitDir, m.Source) || m.Target != m.Source {
			continue
		}
		host, hostErr := statWithoutLinks(unix.AT_FDCWD, m.Source)
		inside, err := statWithoutLinks(root, "."+m.Target)
		if hostErr != nil || err != nil || inside.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 ||
			inside.Ino != host.Ino || inside.Dev_major != host.Dev_major || inside.Dev_minor != host.Dev_minor {
			return fmt.Errorf("%s was replaced while it was being mounted", m.Source)
		}
	}
	return nil
}

func statWithoutLinks(dir int, unsafePath string) (st unix.Statx_t, err error) {
	fd, err := unix.Openat2(dir, unsafePath, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return st, err
	}
	defer unix.Close(fd)
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_INO, &st)
	return st, err
}
