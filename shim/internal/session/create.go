package session

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"realm/hostfs"
	"realm/hostfs/checkpoint"
	"realm/internal/hint"
	"realm/sandbox"
	"realm/shim/internal/statedir"
	"realm/shim/tool"
	"realm/spec"
)

// Request is what a client asks of a session. realm.proto describes the fields.
type Request struct {
	PolicyPath         string
	PolicyMustMatch    bool
	GrantWithoutPolicy bool
	Persistent         bool
	ClientBinary       string
}

// admit reads the policy file afresh.
func (r Request) admit(s *Session) (*spec.Policy, error) {
	file, err := spec.LoadPolicy(r.PolicyPath)
	if err != nil {
		return nil, err
	}
	if file.Missing && r.GrantWithoutPolicy {
		file.Base.Mode, file.Base.WorkspaceRoots, file.Base.EnvFiles = spec.FailClosed, []string{s.Origin}, spec.EnvStandIn
	}
	policy, err := spec.Reserve(r.PolicyPath, string(s.Dir)).Admit(file, s.Origin)
	if policy.Mounts = linksFor(&policy, s.Origin).through(policy.Mounts); s.Fork != "" {
		policy = inFork(policy)
	}
	return &policy, err
}

// Create binds the workspace, writes the record and enters the connecting
// state. Later calls join the session, and can only make it last longer.
func (s *Session) Create(r Request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
		return errStopping()
	case s.workspace == nil:
		if err := s.bind(r); err != nil {
			return err
		}
	case r.PolicyMustMatch && spec.Resolve(r.PolicyPath) != spec.Resolve(s.request.PolicyPath):
		return spec.Errorf(spec.PolicyDenied, "the session for %s runs under another policy, %s", s.Origin, s.request.PolicyPath).
			WithHint("end it with `realmctl down`, or leave out --policy")
	}
	if !r.GrantWithoutPolicy {
		GuardOf[*Checkpoints](s).Want()
	}
	s.life.persistent = s.life.persistent || r.Persistent
	s.armIdle()
	return nil
}

func (s *Session) bind(r Request) error {
	policy, err := r.admit(s)
	if err != nil {
		return err
	}
	checkpoint.ReleaseReserve(s.checkpointsDir())
	// This shim holds the workspace's lock, so these are a dead one's.
	if err := errors.Join(sandbox.Reap(s.Dir.Container(s.Key)), s.Dir.RemoveRecords(s.Key)); err != nil {
		return spec.Errorf(spec.StateUnusable, "cannot clear away the last session: %w", err)
	}
	workspace, err := hostfs.Bind(s.Root)
	if err != nil {
		return err
	}
	if s.hosted != nil {
		workspace.Alias(s.hosted.Workspace())
	} else if s.Fork != "" {
		workspace.StandFor(s.Origin)
	}
	if err := workspace.KeepJournal(s.Dir.Writes(s.Key)); err != nil {
		return errors.Join(spec.Errorf(spec.StateUnusable, "cannot clear away the last session's writes: %w", err), workspace.Close())
	}
	if err := s.claim(); err != nil {
		return errors.Join(err, workspace.Close())
	}
	s.request, s.workspace, s.policy = r, workspace, policy
	s.grants.File = policy
	if s.guards, err = s.newGuards(); err != nil {
		s.workspace, s.policy, s.grants.File = nil, nil, nil
		return errors.Join(err, workspace.Close(), s.Dir.RemoveRecords(s.ID))
	}
	return s.move(tool.Connecting, "workspace bound")
}

// claim writes the first record, unless another session's workspace overlaps
// this one: each would undo the other's guards. One that is ending is waited for.
func (s *Session) claim() error {
	for waited := false; ; waited = true {
		var other *statedir.Record
		err := s.Dir.Exclusively(func() error {
			for _, r := range s.Dir.LiveRecords() {
				if spec.Within(r.WorkspaceRoot, s.Root) || spec.Within(s.Root, r.WorkspaceRoot) {
					other = &r
					return nil
				}
			}
			return s.record(tool.Connecting)
		})
		if other == nil {
			return err
		}
		if waited || other.State != tool.Stopping {
			return spec.Errorf(spec.PolicyDenied, "%s overlaps %s, which has a live session", s.Root, other.WorkspaceRoot).
				WithHint("use that session, or end it: `realmctl down --workspace %s`", hint.Path(other.WorkspaceRoot))
		}
		key, _, _ := strings.Cut(other.SessionID, "-")
		select {
		case <-s.Dir.Released(key):
		case <-time.After(teardownLimit):
		}
	}
}

// Binaries returns the paths of the shim and its init, of the client that started it and
// of the clients beside that one.
func (r Request) Binaries() []string {
	var paths []string
	if shim, err := os.Executable(); err == nil {
		paths = append(paths, shim, filepath.Join(filepath.Dir(shim), "realm-init"))
	}
	if r.ClientBinary != "" {
		paths = append(paths, r.ClientBinary)
		// realmctl runs the others, so whichever this is, the user runs them too.
		for _, name := range []string{"realmctl", "realm-mcp", "realm-image"} {
			path := filepath.Join(filepath.Dir(r.ClientBinary), name)
			if _, err := os.Stat(path); err == nil && path != r.ClientBinary {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
