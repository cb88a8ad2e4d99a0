package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// ListenUnix listens at a path directly in the container's /run, in place of
// any file there. The name stays when the listener is closed.
func (s *Sandbox) ListenUnix(path string) (listener net.Listener, err error) {
	if filepath.Dir(path) != "/run" {
		return nil, errors.New("a socket must be in /run")
	}
	// /run is a mount point on a read-only root, so no command can swap it for a link.
	run, err := unix.Open(fmt.Sprintf("/proc/%d/root/run", s.pid), unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(run)
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread stays locked, so its folder, umask and ids end with the goroutine.
		runtime.LockOSThread()
		listener, err = bindIn(run, filepath.Base(path))
	}()
	<-done
	return listener, err
}

func bindIn(dir int, name string) (net.Listener, error) {
	var st unix.Stat_t
	if err := errors.Join(unix.Fstat(dir, &st), unix.Unshare(unix.CLONE_FS)); err != nil {
		return nil, err
	}
	// An engine's container may run as another user than the folder's owner.
	unix.Umask(0)
	// The host's root has no id in the container, so it can make no file there.
	if int(st.Uid) != os.Geteuid() {
		if err := errors.Join(unix.Setfsgid(int(st.Gid)), unix.Setfsuid(int(st.Uid))); err != nil {
			return nil, err
		}
	}
	if err := unix.Fchdir(dir); err != nil {
		return nil, err
	}
	// Neither call follows a link that a command has put at the name.
	_ = unix.Unlink(name)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	if err != nil {
		return nil, err
	}
	// Any other thread would look for the name in the shim's own folder.
	listener.SetUnlinkOnClose(false)
	return listener, nil
}
