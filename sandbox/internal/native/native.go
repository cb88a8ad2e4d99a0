// Package native makes a container of Realm's own, as opposed to an engine's. It
// is the shim's side of package maker. It does not check the result: its caller must.
package native

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/filter"
	"realm/sandbox/internal/layout"
	"realm/sandbox/internal/limits"
	"realm/sandbox/internal/maker"
	"realm/sandbox/internal/skeleton"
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

	dir   string
	note  []byte
	maker child
	// adopted is closed when the maker has exited, and the supervisor is this process's child.
	adopted chan struct{}
	release func()
}

// Root returns the files of a container's root.
type Root func() ([]skeleton.Node, error)

// Make creates a container, and calls root while libcontainer makes its namespaces. Its init and its
// supervisor print to stderr. After an error no process of it is left, and limits.Reap removes the rest.
func Make(config *layout.Config, input profile.Input, plan limits.Plan, stderr *os.File, root Root) (_ *Container, err error) {
	c := &Container{dir: config.Dir, adopted: make(chan struct{})}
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
	input.CgroupsPath, input.Limits = plan.Path, plan.Limits
	order := &maker.Order{Version: spec.Version(), Dir: config.Dir, ID: config.ID, Input: input, Systemd: plan.Systemd, HostEnv: os.Environ()}
	if err = c.place(order, stderr, root); err == nil {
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

func (c *Container) place(order *maker.Order, stderr *os.File, root Root) error {
	// The container's first process is the maker's child, and must become ours.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	fromShim, toInit, err := os.Pipe()
	if err != nil {
		return err
	}
	defer toInit.Close()
	ours, theirs, err := supervisor.SocketPair("supervisor")
	if err != nil {
		return errors.Join(err, fromShim.Close())
	}
	sendErr := order.Send(c.maker.socket, maker.Files{Root: fromShim, Stderr: stderr, Supervisor: theirs})
	fromShim.Close()
	theirs.Close()
	if c.Link, err = supervisor.NewLink(ours); err != nil {
		return err
	}
	// The maker is at work meanwhile. The init waits for the root's files, and the supervisor for the filter.
	err = cmp.Or(sendRoot(toInit, root), c.sendFilter(order.Input.AllowSetgid))
	var receipt maker.Receipt
	if sendErr != nil || json.NewDecoder(c.maker.socket).Decode(&receipt) != nil {
		return errNoReceipt
	}
	c.Pid, c.CgroupPaths, c.note = receipt.Pid, receipt.CgroupPaths, receipt.Note
	if err == nil && receipt.Error != "" {
		return errors.New(receipt.Error)
	}
	return err
}

// sendRoot closes init, which fails the start unless all was sent.
func sendRoot(init *os.File, root Root) error {
	defer init.Close()
	nodes, err := root()
	if err == nil {
		// This fails only once the init has, and then the receipt says why.
		_ = json.NewEncoder(init).Encode(nodes)
	}
	return err
}

func (c *Container) sendFilter(allowSetgid bool) error {
	rules, err := profile.Seccomp(allowSetgid)
	if err != nil {
		return err
	}
	program, err := filter.Compile(rules)
	if err == nil {
		c.Link.Send(supervisor.Request{Op: supervisor.Filter, Program: program})
	}
	return err
}

// Remove clears away the cgroup and the folder of a container that has ended. It can be repeated.
func (c *Container) Remove() error { return limits.Remove(c.dir, c.note) }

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
