package session

import (
	"context"
	"slices"

	"realm/internal/launch"
	"realm/shim/internal/agent"
	"realm/spec"
)

// WorkspaceFile and ForkFile tell realmctl inside where it is.
const (
	WorkspaceFile = spec.OwnDir + "/workspace"
	ForkFile      = spec.OwnDir + "/fork"
)

// PrepareAgent shows an agent's install and brings in its settings. Its grants
// are in force under id until DismissAgent. The caller has a Hold.
func (s *Session) PrepareAgent(ctx context.Context, id string, p *launch.Params) (*agent.Setup, error) {
	if s.hosted != nil {
		return nil, spec.Errorf(spec.PolicyDenied, "this session runs in an engine's container, where Realm cannot bring an agent in").
			WithHint("install the agent in the image and start it with `realmctl exec`, or stop the container")
	}
	policy := s.Policy()
	setup, err := agent.Plan(agent.Session{Workspace: s.Origin, Home: s.Dir.Home(s.Key), StateDir: string(s.Dir), Policy: policy, Outside: s.Outside(policy), Hold: s.Hold}, p)
	if err != nil {
		return nil, err
	}
	var missing spec.Grants
	for _, path := range p.Mounts {
		shown := slices.ContainsFunc(policy.Mounts, func(m spec.Mount) bool { return m.Inside() == m.Source && spec.Within(path, m.Source) })
		if !shown && !spec.Within(path, s.Origin) {
			missing.Mounts = append(missing.Mounts, spec.Mount{Source: path})
		}
	}
	if image := GuardOf[*System](s).Image(); image != nil {
		if missing.Mounts, err = s.transplantAgent(ctx, image, p, setup); err != nil {
			return nil, err
		}
	}
	// The files and the mounts each take some milliseconds, and neither needs the other.
	furnished := make(chan error, 1)
	go func() { furnished <- setup.Furnish() }()
	if missing.Len() > 0 {
		_, err = s.Allow(ctx, Change{Grants: missing})
	}
	if err == nil {
		err = GuardOf[*Network](s).Extend(id, setup.Grants)
	}
	if unfurnished := <-furnished; err == nil && unfurnished != nil {
		s.DismissAgent(id)
		return nil, unfurnished
	}
	return setup, err
}

// DismissAgent ends the loans of an agent's keys, and its connections.
func (s *Session) DismissAgent(id string) { GuardOf[*Network](s).Retract(id) }
