package session

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"realm/internal/stack"
	"realm/sandbox"
	"realm/shim/internal/statedir"
	"realm/shim/tool"
	"realm/spec"
)

// Start brings the container up unless that is done or under way, and waits
// for the outcome. A caller that gives up does not stop the start.
func (s *Session) Start(ctx context.Context) error {
	s.mu.Lock()
	at := s.machine.Position()
	if at.State == tool.Connecting && !s.started {
		s.started = true
		go s.connect(s.policy, at.Left)
	}
	s.mu.Unlock()
	if at.State == tool.Connecting {
		select {
		case <-at.Left:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state() == tool.Error {
		return s.failure
	}
	return s.inactive()
}

// Retry reads the policy again and makes a new container, from the error
// state. In any other it only probes.
func (s *Session) Retry(ctx context.Context) error {
	if err := s.reconnect(); err != nil {
		return err
	}
	s.Probe(ctx)
	return s.Start(ctx)
}

func (s *Session) reconnect() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state() != tool.Error {
		return nil
	}
	policy, err := s.request.admitWith(s, s.grants.Added.Mounts)
	if err != nil {
		return err
	}
	s.grants = s.grants.Reread(policy)
	s.policy, s.started = s.grants.InForce(), false
	return s.move(tool.Connecting, "retry")
}

// connect ends one stay in the connecting state; left is closed when it is over.
func (s *Session) connect(policy *spec.Policy, left <-chan struct{}) {
	stack.Grow()
	ctx, cancel := context.WithTimeout(s.ctx, milliseconds(policy.StartupBudgetMs))
	defer cancel()
	conclude := func(box *sandbox.Sandbox, id string, err error) (kept bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		select {
		case <-left:
			return false
		default:
		}
		if ctx.Err() != nil {
			err = spec.Errorf(spec.StartupBudgetExceeded, "the sandbox did not start within startupBudgetMs (%d)", policy.StartupBudgetMs)
		}
		if err != nil {
			s.fail(spec.Classify(err, spec.SandboxStartFailed))
			return false
		}
		s.box, s.containerID = box, id
		go s.watch(box)
		// A start leaves megabytes of garbage, and an idle shim would keep them for minutes.
		time.AfterFunc(time.Second, debug.FreeOSMemory)
		return s.move(tool.Active, "profile verified") == nil
	}
	// libcontainer cannot be interrupted, but its caller need not wait for it.
	defer context.AfterFunc(ctx, func() { conclude(nil, "", nil) })()

	s.building.Lock()
	defer s.building.Unlock()
	// The shim mostly waits while the container is made.
	var meanwhile sync.WaitGroup
	meanwhile.Go(func() {
		Reap(s.Dir)
		s.Log.Open()
	})
	id := s.Key + "-" + randomSuffix()
	if s.hosted != nil {
		id = s.hosted.ID
	}
	box, err := s.build(ctx, id, policy)
	meanwhile.Wait()
	if err != nil {
		s.discard(box)
		conclude(nil, "", err)
	} else if !conclude(box, id, nil) {
		s.discard(box)
	}
}

// build may return a container with an error, for the caller to discard. The
// caller holds building.
func (s *Session) build(ctx context.Context, id string, policy *spec.Policy) (*sandbox.Sandbox, error) {
	// A teardown that got in first has closed the guards.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	workspace := s.Workspace()
	if err := workspace.Check(); err != nil {
		return nil, err
	}
	config := sandbox.Config{
		ID: id, Dir: s.Dir.Container(s.Key), Home: s.Dir.Home(s.Key),
		Workspace: s.Root, Inside: s.Origin, Pin: workspace.Stat(), Policy: *policy,
		StarterPath: os.Getenv("PATH"), Umask: s.umask, Hosted: s.hosted,
		Links: linksFor(policy, s.Origin), EtcCache: s.Dir.Etc(),
		Env: map[string]string{}, Files: map[string]string{WorkspaceFile: s.Origin, ForkFile: s.Fork},
	}
	if err := s.Dir.LabelHome(statedir.Subject(s.Origin, s.Fork)); err != nil {
		logrus.WithError(err).Warn("cannot label the private home")
	}
	s.mounted = policy.Mounts
	box, err := sandbox.Start(ctx, config, s.configure)
	if err != nil {
		return nil, err
	}
	if s.hosted == nil {
		if err := s.showPackages(box, policy, true); err != nil {
			return box, err
		}
	}
	for _, g := range s.guards {
		if err := g.Install(ctx, box); err != nil {
			return box, err
		}
	}
	return box, nil
}

// configure gives the guards their say in a container.
func (s *Session) configure(config *sandbox.Config) error {
	for _, g := range s.guards {
		if err := g.Configure(config); err != nil {
			return err
		}
	}
	s.configurePackages(config)
	configureApt(config)
	return nil
}

// discard removes a container, if there is one. The caller holds building.
func (s *Session) discard(box *sandbox.Sandbox) {
	s.uninstall(box)
	remove(box)
}

// uninstall ends a container's commands, and takes the guards off it.
func (s *Session) uninstall(box *sandbox.Sandbox) {
	if box == nil {
		return
	}
	box.Empty(0)
	for _, g := range s.guards {
		g.Uninstall()
	}
}

func remove(box *sandbox.Sandbox) {
	if box == nil {
		return
	}
	if err := box.Destroy(); err != nil {
		logrus.WithError(err).Warn("the container left something for the next start to remove")
	}
}

// watch turns the unasked end of a container into the error state.
func (s *Session) watch(box *sandbox.Sandbox) {
	<-box.Done()
	if s.hosted != nil && s.hosted.EndsWithin(endNotice) {
		return
	}
	s.building.Lock()
	defer s.building.Unlock()
	s.mu.Lock()
	lost := s.box == box && s.ctx.Err() == nil
	if lost {
		s.box, s.containerID = nil, ""
		s.fail(spec.Errorf(spec.SandboxLost, "%w", box.Err()).WithHint("run `realmctl retry`"))
	}
	s.mu.Unlock()
	if lost {
		s.discard(box)
	}
}

// fail enters the error state. The caller holds mu.
func (s *Session) fail(cause *spec.Error) {
	s.failure = cause
	if err := s.move(tool.Error, cause.Reason); err != nil {
		logrus.WithError(errors.Join(cause, err)).Error("cannot enter the error state")
	}
}
