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
	"realm/spec/change"
)

// Checkpoints holds the workspace's history, which it opens on first use: a
// session that changes nothing pays nothing for it.
type Checkpoints struct {
	session *Session
	// wanted is false in a session that only `realmctl run` has asked for.
	wanted atomic.Bool

	// recording is the history while the gate is to report to it.
	recording atomic.Pointer[checkpoint.History]

	mu      sync.Mutex
	history *checkpoint.History
	policy  *spec.Policy
}

// Want has the session's calls take checkpoints, if the policy lets them.
func (c *Checkpoints) Want() { c.wanted.Store(true) }

// Begin starts the record of a call that may change the workspace. The span is
// nil if the session keeps none. It is valid within a Hold.
func (c *Checkpoints) Begin(ctx context.Context, o checkpoint.Origin, progress checkpoint.Progress) (*checkpoint.Span, []spec.Notice, error) {
	if !c.wanted.Load() || !c.session.Policy().Checkpoints.Enabled {
		c.recording.Store(nil)
		return nil, nil, nil
	}
	history, err := c.History()
	if err != nil {
		return nil, nil, err
	}
	// Without the gate, snapshots record the call. With no container at all only the file
	// tools can write, and they report each change themselves.
	if box := GuardOf[*Paths](c.session).box.Load(); box != nil && !box.Gate().Active {
		return history.BeginUngated(ctx, o, progress)
	}
	c.recording.Store(history)
	return history.Begin(o), nil, nil
}

// journal returns nil unless changes are being recorded. It takes no lock.
func (c *Checkpoints) journal() change.Journal {
	if history := c.recording.Load(); history != nil {
		return history
	}
	return nil
}

// MakeRoom frees what the history has set aside, if the state folder's disk is full.
func (c *Checkpoints) MakeRoom() { checkpoint.ReleaseReserve(c.session.checkpointsDir()) }

func (s *Session) checkpointsDir() string { return filepath.Join(string(s.Dir), "checkpoints", s.Key) }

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
		// The guard has to know the credentials before anything is kept. Masks
		// that cannot be applied are no concern of the history's.
		paths := GuardOf[*Paths](s)
		_ = paths.Refresh()
		c.history, err = checkpoint.Open(workspace, checkpoint.Options{
			Dir: s.checkpointsDir(), Session: s.ID, GitDir: policy.GitDir, Secret: paths.Secret,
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
