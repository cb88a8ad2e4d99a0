// Package session owns what one shim has: the workspace, the policy, the
// container and the state that they are in. Tools reach them only through
// package dispatch.
package session

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/sirupsen/logrus"

	"realm/hostfs"
	"realm/internal/redact"
	"realm/sandbox"
	"realm/shim/internal/audit"
	"realm/shim/internal/grant"
	"realm/shim/internal/machine"
	"realm/shim/internal/statedir"
	"realm/shim/tool"
	"realm/spec"
)

// Session is the one session of a shim's life.
type Session struct {
	// ID starts with Key, which names the workspace in Dir.
	ID, Key string
	Dir     statedir.Dir
	// Root is the folder that is worked on, and Origin the workspace's own path,
	// which the policy names and commands see. They differ in a Fork.
	Root, Origin, Fork string
	Log                *audit.Log

	realmID string
	umask   uint32
	machine *machine.Machine
	// hosted is nil unless the container is an engine's.
	hosted *sandbox.Hosted
	// ctx ends when the session begins to stop.
	ctx    context.Context
	cancel context.CancelFunc
	// finish closes finished, and end closes both.
	finished, ended chan struct{}
	finish, end     func()
	calls           sync.WaitGroup

	// changing is held while the policy in force is replaced. It is taken before building.
	changing sync.Mutex
	// building is held while a container is made or removed, which can take
	// seconds. It is taken before mu.
	building sync.Mutex
	guards   []Guard
	// mounted is what the container has of the policy's mounts.
	mounted []spec.Mount

	// mu guards the rest, and is held across each transition so that the state
	// and these fields change together. Listeners must not take it.
	mu        sync.Mutex
	request   Request
	workspace *hostfs.Workspace
	// policy is what grants puts in force.
	grants grant.Set
	policy *spec.Policy
	box    *sandbox.Sandbox
	// containerID is empty while there is no container.
	containerID string
	// failure is the cause of the last entry into the error or degraded state.
	failure *spec.Error
	// started says that this stay in the connecting state has its start.
	started bool
	life    lifetime
}

// New returns an unbound session. The caller holds the workspace's lock.
// fork is empty for a session on the workspace itself.
func New(dir statedir.Dir, workspace, fork string, umask uint32) *Session {
	s := &Session{Dir: dir, Root: workspace, Origin: workspace, Fork: fork, realmID: uuid.NewString(), umask: umask, ended: make(chan struct{})}
	if s.Key = statedir.Key(statedir.Subject(workspace, fork)); fork != "" {
		s.Root = dir.ForkPlace(workspace, fork).Tree()
	}
	s.ID = s.Key + "-" + randomSuffix()
	s.Log = audit.New(audit.Place{Dir: dir.Audit(), Key: s.Key}, s.ID)
	s.machine = machine.New(s.ID, func(err error) { logrus.WithError(err).Warn("an event was not delivered") })
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.finished = make(chan struct{})
	s.finish = sync.OnceFunc(func() { close(s.finished) })
	s.end = sync.OnceFunc(func() {
		s.finish()
		close(s.ended)
	})
	return s
}

func randomSuffix() string {
	var b [4]byte
	_, _ = rand.Read(b[:])
	return hex.EncodeToString(b[:])
}

// Finished is closed when no command lives, and the audit log, the history and the
// record are as they will stay. All that may be left is to remove the empty container.
func (s *Session) Finished() <-chan struct{} { return s.finished }

// Ended is closed when the shim should exit.
func (s *Session) Ended() <-chan struct{} { return s.ended }

// Stopping is closed when the session begins to stop.
func (s *Session) Stopping() <-chan struct{} { return s.ctx.Done() }

// OnStopping is [context.AfterFunc] for the moment at which the session begins to stop.
func (s *Session) OnStopping(f func()) (cancel func() bool) { return context.AfterFunc(s.ctx, f) }

// Workspace returns the bound workspace. It is valid within a Hold.
func (s *Session) Workspace() *hostfs.Workspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workspace
}

// Policy returns the policy in force, which a grant, a reload or a retry
// replaces. It is valid within a Hold, and must not be changed.
func (s *Session) Policy() *spec.Policy {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.policy
}

// Request returns what the session was created with.
func (s *Session) Request() Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.request
}

// Subscribe adds a listener for events, and returns the recent ones.
func (s *Session) Subscribe(hear func(tool.Event) error) (recent []tool.Event, cancel func()) {
	return s.machine.Subscribe(hear)
}

// Deny publishes a refusal to the listeners.
func (s *Session) Deny(e *spec.Error) { s.machine.Deny(e) }

// Audit records a decision made outside any call; refusal is nil for a grant.
// If it fails, what was decided must not go ahead.
func (s *Session) Audit(what string, detail map[string]any, refusal error) error {
	line := tool.AuditLine{Phase: tool.PhaseResult, Tool: what, Outcome: tool.OutcomeOK, Detail: detail}
	if refusal != nil {
		e := spec.Classify(refusal, spec.Internal)
		line.Outcome, line.Code, line.Reason = tool.OutcomeRefused, e.Code, redact.Text(e.Reason)
	}
	return s.Log.Append(line, false)
}

// Snapshot describes the session from memory.
func (s *Session) Snapshot() tool.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := s.machine.Position()
	status := tool.Status{
		State: at.State, Reason: at.Reason, LastTransitionAt: at.At,
		ShimPid: os.Getpid(), ShimVersion: spec.Version(),
		SessionID: s.ID, RealmID: s.realmID, ContainerID: s.containerID, WorkspaceRoot: s.Origin, Fork: s.Fork,
		PolicyPath: s.request.PolicyPath, Persistent: s.life.persistent, Clients: s.life.attached,
		Limits: spec.DefaultPolicy().Limits.Unenforced(), WriteGate: s.writeGate(), Image: s.imageStatus(),
	}
	if s.policy != nil {
		status.Mode, status.Limits = s.policy.Mode, s.policy.Limits.Unenforced()
	}
	if s.box != nil {
		status.Limits = s.box.Limits()
	}
	return status
}

// Status is Snapshot with a look at the policy file.
func (s *Session) Status() tool.Status {
	status := s.Snapshot()
	s.mu.Lock()
	read := s.grants.File
	s.mu.Unlock()
	if read != nil {
		now, err := s.Request().admit(s)
		status.PolicyChanged = err != nil || len(grant.Changed(read, now)) > 0
	}
	return status
}

func (s *Session) state() tool.State { return s.machine.Position().State }

// move commits a transition and updates the record. The caller holds mu.
func (s *Session) move(to tool.State, reason string) error {
	from := s.state()
	if err := s.machine.Transition(to, reason); err != nil {
		return err
	}
	logrus.WithFields(logrus.Fields{"session": s.ID, "reason": reason}).Info(to)
	// claim has just written the first record.
	if to != tool.Unbound && from != tool.Unbound {
		if err := s.record(to); err != nil {
			logrus.WithError(err).Warn("the record is out of date")
		}
	}
	return nil
}

// record writes the session's record. The caller holds mu.
func (s *Session) record(state tool.State) error {
	r := statedir.Record{RealmID: s.realmID, SessionID: s.ID, WorkspaceRoot: s.Root, State: state, ControlSocketPath: s.Dir.Socket(s.Key)}
	if s.Fork != "" {
		r.Origin, r.Fork = s.Origin, s.Fork
	}
	if s.containerID != "" {
		r.ContainerID = &s.containerID
	}
	return s.Dir.WriteRecord(r)
}

func milliseconds(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
