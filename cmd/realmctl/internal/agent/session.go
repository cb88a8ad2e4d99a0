// Package agent is what the surfaces that serve a model share: the catalogue
// of tools, their results as text, and a session that answers whether or not
// its sandbox is up. It trusts nothing that a model sends, and judges none of
// it either: every call goes to the shim's dispatcher, never as the user.
package agent

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"realm/shim/client"
	"realm/shim/tool"
	"realm/spec"
)

// statusWait is how long status waits for a start before it says "connecting".
const statusWait = 2 * time.Second

// Session attaches to a workspace's session when it is first needed. It is
// safe for concurrent use.
//
// An attempt that failed is repeated by the next call, since the user may have
// granted the folder meanwhile. A session that ended is reopened only by the
// retry tool, since the user may have ended it on purpose. After one in an
// engine's container, none is started: it would be native, and run commands on
// the host's programs rather than the image's.
type Session struct {
	options client.Options
	ctx     context.Context
	cancel  context.CancelFunc

	mu     sync.Mutex
	latest *attempt

	// engine is set once a session has been in an engine's container.
	engine atomic.Pointer[client.Target]
	// placed is the last client whose container is known.
	placed atomic.Pointer[client.Client]
}

// attempt is one opening. The rest is set before done is closed.
type attempt struct {
	began  time.Time
	done   chan struct{}
	target client.Target
	client *client.Client
	err    error
}

// NewSession starts nothing yet. Close must follow.
func NewSession(options client.Options) *Session {
	s := &Session{options: options}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// open returns the attempt in force, beginning one where that is called for.
func (s *Session) open(afterLoss bool) *attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.latest; a != nil {
		if !isClosed(a.done) || a.err == nil && (!afterLoss || !a.client.Ended()) {
			return a
		}
	}
	a := &attempt{began: time.Now().UTC(), done: make(chan struct{})}
	s.latest = a
	go func() {
		defer close(a.done)
		if a.err = s.ctx.Err(); a.err != nil {
			return
		}
		if target := s.engine.Load(); target != nil {
			a.target = *target
			a.client, a.err = joinLive(s.ctx, a.target)
		} else if a.target, a.err = s.options.Resolve(); a.err == nil {
			a.client, a.err = a.target.Open(s.ctx, client.Attached)
		}
		if a.err == nil {
			s.place(a.client, a.client.Opened())
		}
	}()
	return a
}

func (s *Session) wait(ctx context.Context, a *attempt) (*client.Client, error) {
	select {
	case <-a.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.err == nil && a.client.Ended() {
		if s.engine.Load() != nil {
			return nil, errContainerStopped()
		}
		return nil, spec.Errorf(spec.RealmUnbound, "the session has ended: it was taken down, or its shim died").
			WithHint("call the retry tool to start a new one")
	}
	return a.client, a.err
}

// Client opens the session if need be, and waits for its sandbox to start or
// fail. The client stays the session's to close.
func (s *Session) Client(ctx context.Context) (*client.Client, error) {
	return s.wait(ctx, s.open(false))
}

// Status always has an answer, and is not audited. Where there is no session
// the state is unbound, and cause is why.
func (s *Session) Status(ctx context.Context) (status tool.Status, cause error) {
	return s.status(ctx, func(c *client.Client) (tool.Status, error) { return c.Status(ctx) })
}

func (s *Session) status(ctx context.Context, ask func(*client.Client) (tool.Status, error)) (status tool.Status, cause error) {
	a := s.open(false)
	select {
	case <-a.done:
	case <-ctx.Done():
	case <-time.After(statusWait):
	}
	own := tool.Status{State: tool.Connecting, Reason: "the sandbox is starting", LastTransitionAt: a.began, Limits: spec.DefaultPolicy().Limits.Unenforced()}
	if !isClosed(a.done) {
		return own, nil
	}
	c, err := s.wait(context.WithoutCancel(ctx), a)
	if err == nil {
		if status, err = ask(c); err == nil {
			s.place(c, status)
			return status, nil
		}
	}
	own.State, own.Reason = tool.Unbound, spec.Classify(err, spec.Internal).Error()
	own.WorkspaceRoot, own.Fork, own.PolicyPath = a.target.Workspace, a.target.Fork, a.target.Policy
	return own, err
}

// Close leaves the session, which ends it unless something else keeps it.
func (s *Session) Close() error {
	s.cancel()
	s.mu.Lock()
	a := s.latest
	s.mu.Unlock()
	if a == nil {
		return nil
	}
	if <-a.done; a.client == nil {
		return nil
	}
	return a.client.Close()
}
