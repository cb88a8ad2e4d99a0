package session

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"realm/hostfs/checkpoint"
	"realm/sandbox"
	"realm/spec"
)

// Checkpoints holds the workspace's history, which it opens on first use: a
// session that changes nothing pays nothing for it.
type Checkpoints struct {
	session *Session
	// wanted is false in a session that only `realmctl run` has asked for.
	wanted atomic.Bool

	mu      sync.Mutex
	history *checkpoint.History
	policy  *spec.Policy
}

// Want has the session's calls take checkpoints, if the policy lets them.
func (c *Checkpoints) Want() { c.wanted.Store(true) }

// Active reports whether calls take checkpoints.
func (c *Checkpoints) Active() bool {
	return c.wanted.Load() && c.session.Policy().Checkpoints.Enabled
}

// History is valid within a Hold.
func (c *Checkpoints) History() (_ *checkpoint.History, err error) {
	s := c.session
	policy, workspace := s.Policy(), s.Workspace()
	if !policy.Checkpoints.Enabled {
		return nil, spec.Errorf(spec.PolicyDenied, "the policy turns checkpoints off").
			WithHint("set checkpoints.enabled to true, then run `realmctl reload`")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.history == nil {
		c.history, err = checkpoint.Open(workspace, checkpoint.Options{
			Dir: filepath.Join(string(s.Dir), "checkpoints", s.Key), Session: s.ID,
			Policy: policy.Checkpoints, Rules: spec.NewRulesAt(policy, s.Origin, os.Getenv("HOME")),
		})
	} else if policy != c.policy {
		c.history.Reconfigure(policy.Checkpoints, spec.NewRulesAt(policy, s.Origin, os.Getenv("HOME")))
	}
	c.policy = policy
	return c.history, err
}

// Configure adds nothing: the store is out of the container's sight.
func (*Checkpoints) Configure(*sandbox.Config) error { return nil }

// Install has nothing to do.
func (*Checkpoints) Install(context.Context, *sandbox.Sandbox) error { return nil }

// Check passes: a checkpoint that fails refuses its own call.
func (*Checkpoints) Check(context.Context) error { return nil }

// Uninstall has nothing to do.
func (*Checkpoints) Uninstall() {}

// Close closes the history, if it was opened.
func (c *Checkpoints) Close() error {
	if c.history == nil {
		return nil
	}
	return c.history.Close()
}
