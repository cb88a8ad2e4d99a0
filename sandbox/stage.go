package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"

	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	// The first lets cgroup managers write device rules; the second is the C
	// constructor with which libcontainer's init enters its namespaces.
	_ "github.com/opencontainers/cgroups/devices"
	_ "github.com/opencontainers/runc/libcontainer/nsenter"

	"realm/sandbox/internal/graft"
	"realm/sandbox/internal/keeper"
	"realm/sandbox/internal/mounter"
	"realm/sandbox/internal/skeleton"
	"realm/sandbox/internal/supervisor"
	"realm/spec/profile"
)

// libcontainer's init must run on the main thread. And as root, libcontainer
// moves a thread of the shim into the container's mount namespace; were that
// the main one, it would stay there for good.
func init() { runtime.LockOSThread() }

// Stage returns the part that the binary was started again to play, or nil if
// name is none of them. main must run it and then exit.
func Stage(name string) func() error {
	switch name {
	case "init":
		return containerInit
	case "supervise":
		runtime.UnlockOSThread()
		return supervisor.Run
	case profile.Keep:
		return func() error { return keeper.Run(os.Args[2:]) }
	case "graft":
		return func() error { return graft.Run(os.Stdin) }
	case "mask":
		return func() error { return mounter.Serve(os.Stdin) }
	}
	return nil
}

// containerInit runs inside the new namespaces, and returns only on failure.
func containerInit() error {
	// libcontainer starts it in the root's folder, which tells a session's
	// container from an engine's.
	if root, _ := unix.Getwd(); root == skeleton.Staging {
		go exitWithShim()
		var nodes []skeleton.Node
		if err := json.NewDecoder(os.Stdin).Decode(&nodes); err != nil {
			return fmt.Errorf("read the root's description: %w", err)
		}
		if err := skeleton.Build(nodes); err != nil {
			return err
		}
	}
	libcontainer.Init()
	return nil
}

// exitWithShim covers the time before the supervisor runs: libcontainer's init
// would otherwise wait for ever on a shim that was killed.
func exitWithShim() {
	poll := []unix.PollFd{{Fd: 3}}
	for {
		if n, _ := unix.Poll(poll, -1); n > 0 {
			os.Exit(1)
		}
	}
}
