package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"realm/sandbox/internal/layout"
	"realm/sandbox/internal/limits"
	"realm/sandbox/internal/native"
	"realm/sandbox/internal/skeleton"
	"realm/sandbox/internal/supervisor"
	"realm/spec"
	"realm/spec/profile"
)

// Start creates a container and verifies it. On an error nothing of the container is left.
//
// complete is called once, even if the start fails, and its error comes before any other. It
// adds what the guards need to config. On the host's system libcontainer is at work by then,
// so it must leave the workspace, the mounts and the limits as they are.
func Start(ctx context.Context, config Config, complete func(*Config) error) (*Sandbox, error) {
	s := &Sandbox{config: config, done: make(chan struct{})}
	completed := sync.OnceValue(func() error { return complete(&s.config) })
	err := s.start(ctx, completed)
	if err == nil {
		return s, nil
	}
	err = errors.Join(err, s.Destroy())
	switch refusal := completed(); {
	case refusal != nil:
		return nil, refusal
	case config.Hosted == nil && FixFor(err) != "":
		return nil, spec.Classify(err, spec.SandboxStartFailed).WithHint("%s", FixFor(err))
	}
	return nil, spec.Classify(err, spec.SandboxStartFailed)
}

func (s *Sandbox) start(ctx context.Context, completed func() error) error {
	if _, err := CheckKernel(); err != nil {
		return err
	}
	if s.config.Hosted != nil || !s.config.Policy.OnHostSystem() {
		if err := completed(); err != nil {
			return err
		}
	}
	if s.config.Hosted != nil {
		return s.attach(ctx)
	}
	return s.create(ctx, completed)
}

func (s *Sandbox) create(ctx context.Context, completed func() error) error {
	config := &s.config
	// The plan tries out a cgroup, which takes as long as the layout.
	planned := make(chan limits.Plan)
	go func() { planned <- limits.NewPlan(config.ID, config.Policy.Limits) }()
	l, err := layout.New(config)
	plan := <-planned
	if err != nil {
		return err
	}
	s.expect = profile.Expect{Private: profile.Namespaces(), Filters: 1, Identity: &l.Input.Identity}
	for _, b := range l.Input.Binds {
		if b.Writable {
			s.expect.Writable = append(s.expect.Writable, b.Target)
		}
	}
	if s.stderr, err = supervisor.MemoryFile("stderr"); err != nil {
		return err
	}
	c, err := native.Make(config, l.Input, plan, s.stderr, func() ([]skeleton.Node, error) {
		if err := completed(); err != nil {
			return nil, err
		}
		return l.Nodes()
	})
	if err != nil {
		return fmt.Errorf("cannot create the container: %w", s.explain(err))
	}
	s.remove, s.env = c.Remove, config.Environment()
	if err := s.watch(c.Pid, c.Link, c.Wait); err != nil {
		return err
	}
	if err := s.Probe(ctx); err != nil {
		return s.explain(err)
	}
	c.Started()
	if err := s.verifyGitMounts(); err != nil {
		return err
	}
	if err := s.openMounter(); err != nil {
		return err
	}
	s.limits = limits.Measure(s.pid, c.CgroupPaths, config.Policy.Limits, plan.Why)
	if err := s.raiseGate(ctx); err != nil {
		return err
	}
	if err := s.limits.Required(); err != nil {
		return err
	}
	return s.Mask(l.Masks)
}

// watch takes over a supervisor that has started and was not yet waited for.
// wait returns how it ended, which for PID 1 is after every other process.
func (s *Sandbox) watch(pid int, link *supervisor.Link, wait func() string) error {
	// Hold a pidfd, so that a kill cannot reach another process that has since been given
	// the pid.
	process, err := unix.PidfdOpen(pid, 0)
	s.pid, s.link = pid, link
	if err == nil {
		go func() {
			// A supervisor that breaks the protocol is not left running.
			<-s.link.Broken()
			_ = unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0)
			unix.Close(process)
		}()
	}
	go func() {
		s.lost = s.explain(fmt.Errorf("the sandbox's supervisor ended: %s", wait()))
		close(s.done)
	}()
	return os.NewSyscallError("pidfd_open", err)
}

// explain adds to err the first line that the init or supervisor printed.
func (s *Sandbox) explain(err error) error {
	if err == nil {
		return nil
	}
	said := make([]byte, 400)
	n, _ := s.stderr.ReadAt(said, 0)
	if line, _, _ := strings.Cut(string(said[:n]), "\n"); line != "" {
		return fmt.Errorf("%w (%q)", err, line)
	}
	return err
}
