// Package sandbox is everything about the container. It trusts the kernel and
// the shim. It does not trust what it asked libcontainer for, and checks the
// result; nor the supervisor, which shares the workload's uid.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/opencontainers/runc/libcontainer"

	"realm/sandbox/internal/gate"
	"realm/sandbox/internal/layout"
	"realm/sandbox/internal/limits"
	"realm/sandbox/internal/mounter"
	"realm/sandbox/internal/wire"
	"realm/spec"
	"realm/spec/profile"
)

// Config describes a session's container. Its Dir is for Reap too.
type Config = layout.Config

// Reap removes what a container left in and through its folder. Its processes
// must have ended or be ending, as they are once its shim is dead.
func Reap(dir string) error { return limits.Reap(dir) }

// Sandbox is a running container whose profile has been verified. It does not
// defend against a flaw in the kernel.
type Sandbox struct {
	config   Config
	env      []string
	expect   profile.Expect
	limits   *limits.Limiter
	grafts   grafts
	standIns standIns
	// changedEnv, once set, takes the place of env.
	changedEnv atomic.Pointer[[]string]
	// Once the container has started, one of these is set.
	gate   *gate.Gate
	noGate error

	pid        int
	supervisor *os.Process
	link       *wire.Link
	stderr     *os.File
	mounter    *mounter.Client

	// lost is set before done is closed.
	done chan struct{}
	lost error
}

// Start creates a container and verifies it. On an error, which is a
// *spec.Error, nothing of the container is left.
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	if _, err := CheckKernel(); err != nil {
		return nil, spec.Classify(err, spec.SandboxStartFailed)
	}
	if config.Hosted != nil {
		return attach(ctx, config)
	}
	l, err := layout.New(&config)
	if err != nil {
		return nil, spec.Classify(err, spec.SandboxStartFailed)
	}
	s, err := start(ctx, config, l, limits.NewPlan(config.ID, config.Policy.Limits))
	switch {
	case err == nil:
		return s, nil
	case strings.Contains(err.Error(), IdmapFailure):
		return nil, spec.Classify(err, spec.SandboxStartFailed).WithHint(IdmapFix)
	}
	return nil, spec.Classify(err, spec.SandboxStartFailed)
}

func start(ctx context.Context, config Config, l *layout.Layout, plan limits.Plan) (_ *Sandbox, err error) {
	s := &Sandbox{config: config, env: l.Env, done: make(chan struct{})}
	// The container's filter, and the supervisor's against further namespaces.
	s.expect = profile.Expect{Private: profile.Namespaces(), Filters: 2, Identity: &l.Input.Identity}
	for _, b := range l.Input.Binds {
		if b.Writable {
			s.expect.Writable = append(s.expect.Writable, b.Target)
		}
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Destroy())
		}
	}()
	cgroupPaths, err := s.launch(l, plan)
	if err != nil {
		return nil, fmt.Errorf("cannot create the container: %w", err)
	}
	if err := s.Probe(ctx); err != nil {
		return nil, s.explain(err)
	}
	if err := s.verifyGitMounts(); err != nil {
		return nil, err
	}
	if err := s.openMounter(); err != nil {
		return nil, err
	}
	s.limits = limits.Measure(s.pid, cgroupPaths, config.Policy.Limits, plan.Why)
	if err := s.raiseGate(ctx); err != nil {
		return nil, err
	}
	if err := s.limits.Required(); err != nil {
		return nil, err
	}
	return s, s.Mask(l.Masks)
}

// watch waits for PID 1, which the kernel lets go only after every other
// process in the namespace.
func (s *Sandbox) watch(process *libcontainer.Process) {
	go func() {
		// A supervisor that breaks the protocol is not left running.
		<-s.link.Broken()
		_ = s.supervisor.Kill()
	}()
	state, _ := process.Wait()
	s.lost = s.explain(fmt.Errorf("the sandbox's supervisor ended: %v", state))
	close(s.done)
}

// Done is closed when the container has no process left.
func (s *Sandbox) Done() <-chan struct{} { return s.done }

// Dying reports whether Done is closed or about to be.
func (s *Sandbox) Dying() bool {
	select {
	case <-s.link.Broken():
		return true
	default:
		return false
	}
}

// Err says why the container ended. It may be called once Done is closed.
func (s *Sandbox) Err() error {
	if s.limits.NewOOMKill() {
		return fmt.Errorf("%w, at the memory limit (limits.memoryBytes raises it)", s.lost)
	}
	return s.lost
}

// Limits reports what the kernel enforces.
func (s *Sandbox) Limits() spec.LimitReport { return s.limits.Report }

// Processes returns how many processes run besides the supervisor.
func (s *Sandbox) Processes(ctx context.Context) (int, error) {
	reply, err := s.link.Call(ctx, wire.Request{Op: wire.Count})
	wire.CloseAll(reply.FDs)
	return reply.Value, err
}

// Probe checks that the supervisor answers and still has the profile.
func (s *Sandbox) Probe(ctx context.Context) error {
	if _, err := s.Processes(ctx); err != nil {
		return fmt.Errorf("the supervisor does not answer: %w", err)
	}
	return s.verify()
}

// Stop asks every process to end, and kills those left after grace. It can be
// repeated.
func (s *Sandbox) Stop(grace time.Duration) {
	if s.link == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	// It signals every process, and an engine's are for Hosted.End to end.
	if s.config.Hosted == nil {
		_, _ = s.link.Call(ctx, wire.Request{Op: wire.Shutdown})
	}
	s.link.Close()
	// A process stuck in the kernel can outlast SIGKILL; Reap then reports it.
	select {
	case <-s.done:
	case <-time.After(time.Second):
	}
	if s.gate != nil {
		s.gate.Close()
	}
}

// Destroy kills the container and removes what it left. It can be repeated.
func (s *Sandbox) Destroy() error {
	s.Stop(0)
	if s.mounter != nil {
		s.mounter.Close()
	}
	s.standIns.close()
	s.grafts.closeLayers()
	if s.stderr != nil {
		s.stderr.Close()
	}
	return Reap(s.config.Dir)
}
