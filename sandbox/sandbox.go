// Package sandbox is everything about the container. It trusts the kernel and
// the shim. It does not trust what it asked libcontainer for, and checks the
// result; nor the supervisor, which shares the workload's uid.
package sandbox

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"realm/sandbox/internal/gate"
	"realm/sandbox/internal/inspect"
	"realm/sandbox/internal/layout"
	"realm/sandbox/internal/limits"
	"realm/sandbox/internal/mounter"
	"realm/sandbox/internal/supervisor"
	"realm/spec"
	"realm/spec/profile"
)

// Config describes a session's container. Its Dir is the folder to pass to Reap.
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

	pid int
	// binds is a second link, which only a session with the gate has.
	link, binds *supervisor.Link
	stderr      *os.File
	mounter     *mounter.Client

	// remove is nil unless the container is Realm's own, and was made.
	remove func() error
	// starting guards closed. It is read-locked while a command is sent, so that no command follows a shutdown.
	starting sync.RWMutex
	closed   bool
	// emptied says that Empty has run to its end.
	emptied atomic.Bool

	// lost is set before done is closed.
	done chan struct{}
	lost error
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
	reply, err := s.link.Call(ctx, supervisor.Request{Op: supervisor.Count})
	supervisor.CloseAll(reply.FDs)
	return reply.Value, err
}

// Probe checks that the supervisor answers and still has the profile.
func (s *Sandbox) Probe(ctx context.Context) error {
	if _, err := s.Processes(ctx); err != nil {
		return fmt.Errorf("the supervisor does not answer: %w", err)
	}
	return s.verify()
}

// Empty asks every process to end, and kills those left after grace. No command
// starts afterwards. It may leave the supervisor to Stop, since the kernel takes
// milliseconds over its namespaces. It can be repeated.
func (s *Sandbox) Empty(grace time.Duration) {
	if s.link == nil || s.emptied.Load() {
		return
	}
	s.starting.Lock()
	s.closed = true
	s.starting.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	// Shutdown signals every process in the container. An engine's container has the
	// image's processes too, so it is left to Hosted.End.
	alone := false
	if s.config.Hosted == nil {
		_, err := s.link.Call(ctx, supervisor.Request{Op: supervisor.Shutdown})
		alone = err == nil && inspect.Alone(s.pid)
	}
	if !alone {
		s.kill()
	}
	if s.gate != nil {
		s.gate.Close()
	}
	s.emptied.Store(true)
}

// Stop is Empty, and ends the supervisor too.
func (s *Sandbox) Stop(grace time.Duration) {
	if s.Empty(grace); s.link != nil {
		s.kill()
	}
}

// kill gives up on a process that is stuck in the kernel and outlasts SIGKILL.
// Removing the cgroup then reports it.
func (s *Sandbox) kill() {
	s.link.Close()
	select {
	case <-s.done:
	case <-time.After(time.Second):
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
	if s.binds != nil {
		s.binds.Close()
	}
	if s.stderr != nil {
		s.stderr.Close()
	}
	if s.remove != nil {
		return s.remove()
	}
	return Reap(s.config.Dir)
}
