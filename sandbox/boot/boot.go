// Package boot holds the stages that lead from the host to a container's
// supervisor. Each is a process of its own. realm-init plays them for a
// session's container, and realm-shim for an engine's.
//
// Every package that this one imports is started twice with each
// container, so it imports little.
package boot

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

	"realm/sandbox/internal/maker"
	"realm/sandbox/internal/skeleton"

	// It grows the main goroutine's stack.
	_ "realm/internal/stack"
	// Its C takes over a process that is started as the supervisor.
	_ "realm/sandbox/internal/supervisor"
)

// libcontainer's init must run on the main thread. And as root, libcontainer
// moves a thread of its caller into the container's mount namespace; were that
// the main one, it would stay there for good.
func init() { runtime.LockOSThread() }

// Stage returns the stage of that name, or nil. main must run it and then exit.
func Stage(name string) func() error {
	switch name {
	case maker.Verb:
		return maker.Run
	case "init":
		return containerInit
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

// exitWithShim is for the time before the supervisor runs: libcontainer's init
// would otherwise wait for ever on a shim that was killed.
func exitWithShim() {
	poll := []unix.PollFd{{Fd: 3}}
	for {
		if n, _ := unix.Poll(poll, -1); n > 0 {
			os.Exit(1)
		}
	}
}
