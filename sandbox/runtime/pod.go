package runtime

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runtime-spec/specs-go"

	"realm/sandbox/internal/hosted"
)

// findPod decides whether the container joins the network namespace that its bundle names. It
// joins only the namespace of another container of this runtime, which has nothing but a
// loopback. A container with a session never shares one, because any process there could use the
// session's proxy, with its allowlist and secrets.
func (c *creation) findPod() error {
	linux := c.bundle.Linux
	path, _ := namespacePath(linux, specs.NetworkNamespace)
	// Engines name another container's namespace by its pid, and their own by a file under /run.
	if !matches(path, "/proc/*/ns/net") {
		return nil
	}
	ns, err := os.Open(path)
	if err != nil {
		return err
	}
	owner := c.containerIn(ns)
	if owner == nil {
		return ns.Close()
	}
	record, err := hosted.LoadRecord(filepath.Join(c.root, owner.ID()))
	// From another user namespace, the container could not mount its /sys.
	users, hasUsers := namespacePath(linux, specs.UserNamespace)
	mayJoin := !hasUsers || sameFile(users, filepath.Join(filepath.Dir(path), "user"))
	if err == nil && mayJoin && record.Workspace == "" && c.attached == nil {
		c.network = ns
		return nil
	}
	// The container gets a network namespace of its own. Engines give a pod's sysctls only to
	// its first container, so copy the network ones from there.
	if linux.Sysctl == nil {
		linux.Sysctl = map[string]string{}
	}
	for name, value := range owner.Config().Sysctl {
		if _, own := linux.Sysctl[name]; !own && strings.HasPrefix(strings.ReplaceAll(name, "/", "."), "net.") {
			linux.Sysctl[name] = value
		}
	}
	return ns.Close()
}

// namespacePath returns "" for a namespace that is to be made anew.
func namespacePath(linux *specs.Linux, kind specs.LinuxNamespaceType) (path string, listed bool) {
	for _, ns := range linux.Namespaces {
		if ns.Type == kind {
			return ns.Path, true
		}
	}
	return "", false
}

// containerIn returns the container whose first process has ns as its /proc/PID/ns/net, or nil.
// ns must have been opened by that path.
func (in *invocation) containerIn(ns *os.File) *libcontainer.Container {
	entries, _ := os.ReadDir(in.root)
	for _, entry := range entries {
		c, err := libcontainer.Load(in.root, entry.Name())
		if err != nil {
			continue
		}
		if state, err := c.OCIState(); err == nil && ns.Name() == networkPath(state.Pid) && isNetworkOf(ns, state.Pid) {
			return c
		}
	}
	return nil
}

func networkPath(pid int) string { return fmt.Sprintf("/proc/%d/ns/net", pid) }

func isNetworkOf(ns *os.File, pid int) bool { return isOpenFile(ns, networkPath(pid)) }

func isOpenFile(f *os.File, path string) bool {
	return sameFile(fmt.Sprintf("/proc/self/fd/%d", f.Fd()), path)
}
