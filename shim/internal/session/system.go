package session

import (
	"context"
	"maps"
	"sync/atomic"

	"realm/internal/imagestore"
	"realm/internal/launch"
	"realm/sandbox"
	"realm/shim/internal/agent"
	"realm/shim/internal/transplant"
	"realm/spec"
)

// System is the guard that gives commands the system which the user chose, or
// none. It holds the session's image, so that no prune removes it.
type System struct {
	session *Session
	image   atomic.Pointer[imagestore.Image]
}

// Configure refuses the host's system in place of an image that is missing, or
// of an engine's container that has stopped.
func (g *System) Configure(config *sandbox.Config) (err error) {
	s := g.session
	switch {
	case config.Hosted != nil:
		return s.Dir.NoteEngine(s.Origin, config.Hosted.ID)
	case config.Policy.Image != "":
		config.Image, err = imagestore.In(string(s.Dir)).Open(config.Policy.Image)
	case config.Policy.Rootfs == "":
		if id, noted := s.Dir.LastEngine(s.Origin, s.Fork); noted {
			err = spec.Errorf(spec.EngineStopped, "%s last ran in an engine's container, %.12s; without it, commands would run on the host's system", s.Origin, id)
		}
	}
	if g.image.Swap(config.Image).Close(); err != nil {
		// A session that stayed would keep the engine from attaching a container,
		// and would hold on to the policy's old image.
		s.mu.Lock()
		defer s.mu.Unlock()
		s.life.persistent = false
	}
	return err
}

// Image is nil unless the container is made from one.
func (g *System) Image() *imagestore.Image { return g.image.Load() }

// Install has nothing to do.
func (*System) Install(context.Context, *sandbox.Sandbox) error { return nil }

// Check has nothing to do.
func (*System) Check(context.Context) error { return nil }

// Uninstall keeps the image, for a retry.
func (*System) Uninstall() {}

// Close lets the image go.
func (g *System) Close() error {
	g.image.Swap(nil).Close()
	return nil
}

// imageStatus is nil unless the policy's image applies. The caller holds mu.
func (s *Session) imageStatus() *spec.ImageStatus {
	if s.policy == nil || s.policy.Image == "" || s.hosted != nil {
		return nil
	}
	status := &spec.ImageStatus{Name: s.policy.Image}
	if image := GuardOf[*System](s).Image(); image != nil && image.Name == status.Name {
		status.Digest = image.Digest
	}
	return status
}

// transplantAgent fits an agent's install to the session's image. It returns the
// mounts that are missing.
func (s *Session) transplantAgent(ctx context.Context, image *imagestore.Image, p *launch.Params, setup *agent.Setup) ([]spec.Mount, error) {
	s.mu.Lock()
	box, policy, inactive := s.box, s.policy, s.inactive()
	s.mu.Unlock()
	if box == nil {
		return nil, inactive
	}
	site := transplant.Site{
		Root: image.Root, Env: maps.Clone(image.Env), Vacant: box.Vacant, Outside: setup.Outside,
		Mounts: append([]spec.Mount{{Source: s.Origin}}, policy.Mounts...),
	}
	maps.Copy(site.Env, policy.Env)
	plan, err := transplant.Make(ctx, site, transplant.Install{Program: p.Program, Interpreter: p.Interpreter, Folders: p.Mounts})
	// The project's commands must find the image's node, and not the agent's.
	if !plan.OwnPath && p.Path != "" {
		delete(setup.Env, "PATH")
	}
	maps.Copy(setup.Env, plan.Env)
	setup.Argv = plan.Argv
	return plan.Mounts, err
}
