package sandbox

import (
	"context"
	"errors"
	"strings"

	"realm/sandbox/internal/hosted"
	"realm/sandbox/internal/limits"
	"realm/spec"
)

// Hosted is an engine's container that a session attaches to.
type Hosted = hosted.Container

// OpenHosted finds a created or running container in a runtime's root folder.
func OpenHosted(root, id string) (*Hosted, error) { return hosted.Open(root, id) }

// attach is Start for a container that is already there.
func attach(ctx context.Context, config Config) (_ *Sandbox, err error) {
	h := config.Hosted
	s := &Sandbox{config: config, env: config.Environment(), expect: h.Record.Expect, done: make(chan struct{})}
	defer func() {
		if err != nil {
			err = spec.Classify(errors.Join(err, s.Destroy()), spec.SandboxStartFailed)
		}
	}()
	if err := h.Furnish(config.Files); err != nil {
		return nil, err
	}
	if err := s.supervise(h.Libcontainer, h.Supervisor()); err != nil {
		return nil, err
	}
	if err := s.Probe(ctx); err != nil {
		return nil, s.explain(err)
	}
	if err := s.openMounter(); err != nil {
		return nil, err
	}
	if err := s.raiseGate(ctx); err != nil {
		return nil, err
	}
	state, err := h.Libcontainer.State()
	if err != nil {
		return nil, err
	}
	s.limits = limits.Measure(s.pid, state.CgroupPaths, config.Policy.Limits, limits.NoDelegation)
	return s, s.limits.Required()
}

// inside returns where the container shows a path. An engine may bind the
// workspace anywhere; in Realm's own container it is where Config.Inside says.
func (s *Sandbox) inside(path string) string {
	at := s.config.Inside
	if h := s.config.Hosted; h != nil {
		at = h.Workspace()
	}
	if at != "" && spec.Within(path, s.config.Workspace) {
		return at + strings.TrimPrefix(path, s.config.Workspace)
	}
	return path
}
