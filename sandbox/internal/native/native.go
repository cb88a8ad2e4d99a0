// Package native makes a container of Realm's own, as opposed to an engine's. It
// is the shim's side of package maker. It does not check the result: its caller must.
package native

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/opencontainers/runc/libcontainer/specconv"
	"golang.org/x/sys/unix"

	"realm/sandbox/internal/filter"
	"realm/sandbox/internal/layout"
	"realm/sandbox/internal/limits"
	"realm/sandbox/internal/maker"
	"realm/sandbox/internal/supervisor"
	"realm/spec"
	"realm/spec/profile"
)

// Container has the supervisor as its first process.
type Container struct {
	Pid         int
	CgroupPaths map[string]string
	// Link leads to the supervisor, and is the caller's to close.
	Link *supervisor.Link
	// Remove clears away the cgroup and the folder of a container that has ended. It can be repeated.
	Remove func() error

	maker child
	// adopted is closed when the maker has exited, and the supervisor is this process's child.
	adopted chan struct{}
	release func()
}

// Make creates the container that l describes. Its init and its supervisor print
// to stderr. After an error no process of it is left, and limits.Reap removes the rest.
func Make(config *layout.Config, l *layout.Layout, plan limits.Plan, stderr *os.File) (_ *Container, err error) {
	c := &Container{adopted: make(chan struct{})}
	if c.maker, err = startMaker(); err != nil {
		return nil, err
	}
	var makerEnded string
	c.release = sync.OnceFunc(func() {
		c.maker.socket.Close()
		go func() {
			defer close(c.adopted)
			makerEnded = wait(c.maker.pid)
			_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
		}()
	})
	if err = c.order(config, l, plan, stderr); err == nil {
		return c, nil
	}
	if c.Link != nil {
		c.Link.Close()
	}
	if c.Pid != 0 {
		_ = unix.Kill(c.Pid, unix.SIGKILL)
	}
	if c.Wait(); errors.Is(err, errNoReceipt) {
		err = fmt.Errorf("realm-init ended early, with %s", makerEnded)
	}
	return nil, err
}

var errNoReceipt = errors.New("no receipt")

func (c *Container) order(config *layout.Config, l *layout.Layout, plan limits.Plan, stderr *os.File) error {
	order, err := newOrder(config, l.Input, plan)
	if err != nil {
		return err
	}
	// Even with no plan, libcontainer makes a cgroup wherever it may.
	if c.Remove, err = limits.Record(config.Dir, order.Config.Cgroups); err != nil {
		return err
	}
	root, err := supervisor.MemoryFile("root")
	if err != nil {
		return err
	}
	defer root.Close()
	if err := json.NewEncoder(io.NewOffsetWriter(root, 0)).Encode(l.Nodes); err != nil {
		return err
	}
	// The container's first process is the maker's child, and must become ours.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	ours, theirs, err := supervisor.SocketPair("supervisor")
	if err != nil {
		return err
	}
	sendErr := order.Send(c.maker.socket, maker.Files{Root: root, Stderr: stderr, Supervisor: theirs})
	theirs.Close()
	if c.Link, err = supervisor.NewLink(ours); err != nil {
		return err
	}
	// The maker is at work meanwhile, and the supervisor waits for the filter.
	program, filterErr := compileFilter(l.Input.AllowSetgid)
	if filterErr == nil {
		c.Link.Send(supervisor.Request{Op: supervisor.Filter, Program: program})
	}
	var receipt maker.Receipt
	if sendErr != nil || json.NewDecoder(c.maker.socket).Decode(&receipt) != nil {
		return errNoReceipt
	}
	if c.Pid, c.CgroupPaths = receipt.Pid, receipt.CgroupPaths; receipt.Error != "" {
		return errors.New(receipt.Error)
	}
	return filterErr
}

func compileFilter(allowSetgid bool) ([]unix.SockFilter, error) {
	rules, err := profile.Seccomp(allowSetgid)
	if err != nil {
		return nil, err
	}
	return filter.Compile(rules)
}

// Started lets the maker go. Its exit would compete with the supervisor's start,
// so this is for when the supervisor has answered.
func (c *Container) Started() { c.release() }

// Wait returns how the supervisor ended. The kernel lets it go only after every
// other process of the container.
func (c *Container) Wait() string {
	if c.Link != nil {
		<-c.Link.Broken()
	}
	c.release()
	if <-c.adopted; c.Pid == 0 {
		return ""
	}
	return wait(c.Pid)
}

func newOrder(c *layout.Config, input profile.Input, plan limits.Plan) (*maker.Order, error) {
	input.CgroupsPath, input.Limits = plan.Path, plan.Limits
	oci := profile.Build(input)
	rootless := os.Geteuid() != 0
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{
		CgroupName:       "realm-" + c.ID,
		UseSystemdCgroup: plan.Systemd,
		Spec:             oci,
		RootlessEUID:     rootless,
		RootlessCgroups:  rootless || plan.Path == "",
	})
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	return &maker.Order{
		Version: spec.Version(), Dir: c.Dir, ID: c.ID, Config: config,
		Args: oci.Process.Args, Env: oci.Process.Env, Annotations: oci.Annotations, HostEnv: os.Environ(),
	}, nil
}
