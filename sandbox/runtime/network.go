package runtime

import (
	"fmt"
	"net"
	"os"
	goruntime "runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// unplug leaves the network namespace of pid with only its loopback. The
// namespace was made empty, but an engine may plug into it after create, as
// Podman does for a container with its own user namespace.
func unplug(pid int) error {
	ns, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return err
	}
	defer ns.Close()
	done := make(chan error)
	go func() {
		// The thread stays locked, so it ends with the goroutine: a rootless
		// runtime may not go back to the host's namespace.
		goruntime.LockOSThread()
		if err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET); err != nil {
			done <- err
			return
		}
		done <- removeLinks()
	}()
	return <-done
}

func removeLinks() error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	for _, link := range links {
		// Tunnel modules put a device that is down and cannot be removed in every namespace.
		if flags := link.Attrs().Flags; flags&net.FlagLoopback == 0 {
			if err := netlink.LinkDel(link); err != nil && flags&net.FlagUp != 0 {
				return fmt.Errorf("%s: %w", link.Attrs().Name, err)
			}
		}
	}
	return nil
}
