package runtime

import (
	"errors"
	"fmt"
	"net"
	"os"
	goruntime "runtime"

	"github.com/moby/sys/mountinfo"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// unplug leaves the network namespace of pid with only its loopback, for good.
//
// The namespace was made empty. But for a container with its own user namespace,
// Podman then binds it to a file, plugs into it, and uses that file again for
// `network reload`, `network connect` and the teardown. So the file is pointed at
// a spare namespace, and the interfaces move there. Deleting them would leak the
// engine's NAT rules, which it finds by their addresses.
func unplug(pid int) error {
	ns, err := os.Open(networkPath(pid))
	if err != nil {
		return err
	}
	defer ns.Close()
	files, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.FSType != "nsfs" || !isOpenFile(ns, m.Mountpoint), false
	})
	if err != nil {
		return err
	}
	done := make(chan error)
	go func() {
		// The thread stays locked, so that it ends with the goroutine. It cannot be reused,
		// since a rootless runtime has no right to rejoin the host's network namespace.
		goruntime.LockOSThread()
		done <- unplugFromThread(ns, files)
	}()
	return <-done
}

func unplugFromThread(ns *os.File, files []*mountinfo.Info) error {
	if err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	// The handle's socket stays in the container's namespace when the thread leaves that.
	inside, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer inside.Close()
	if len(files) > 0 {
		if err := redirectEngine(inside, ns, files); err != nil {
			return err
		}
	}
	links, err := inside.LinkList()
	if err != nil {
		return err
	}
	for _, link := range links {
		// Tunnel modules put a device that is down and cannot be removed in every namespace.
		if flags := link.Attrs().Flags; flags&net.FlagLoopback == 0 {
			if err := inside.LinkDel(link); err != nil && flags&net.FlagUp != 0 {
				return fmt.Errorf("%s: %w", link.Attrs().Name, err)
			}
		}
	}
	return nil
}

// redirectEngine takes the thread to a new namespace, binds that to the engine's
// files in place of ns, and moves the engine's interfaces to it.
func redirectEngine(inside *netlink.Handle, ns *os.File, files []*mountinfo.Info) error {
	const spare = "/proc/thread-self/ns/net"
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("make a spare namespace: %w", err)
	}
	for _, file := range files {
		// Propagation can list one file twice.
		if !isOpenFile(ns, file.Mountpoint) {
			continue
		}
		if err := errors.Join(unix.Unmount(file.Mountpoint, unix.MNT_DETACH), unix.Mount(spare, file.Mountpoint, "", unix.MS_BIND, "")); err != nil {
			return fmt.Errorf("bind a spare namespace at %s: %w", file.Mountpoint, err)
		}
	}
	links, err := inside.LinkList()
	if err != nil {
		return err
	}
	for _, link := range links {
		// A tap device is left to be deleted, which cuts off the slirp4netns or pasta behind it.
		if flags := link.Attrs().Flags; flags&net.FlagLoopback == 0 && flags&net.FlagUp != 0 && link.Type() != "tuntap" {
			if err := moveHere(inside, link); err != nil {
				return fmt.Errorf("%s: %w", link.Attrs().Name, err)
			}
		}
	}
	return nil
}

// moveHere brings a link to the thread's namespace with its addresses, which the
// kernel drops in a move.
func moveHere(from *netlink.Handle, link netlink.Link) error {
	addrs, err := from.AddrList(link, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	if err := from.LinkSetNsPid(link, unix.Gettid()); err != nil {
		return err
	}
	if link, err = netlink.LinkByName(link.Attrs().Name); err != nil {
		return err
	}
	for _, addr := range addrs {
		if !addr.IP.IsLinkLocalUnicast() {
			err = errors.Join(err, netlink.AddrAdd(link, &netlink.Addr{IPNet: addr.IPNet}))
		}
	}
	return err
}
