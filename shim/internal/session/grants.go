package session

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sirupsen/logrus"

	"realm/sandbox"
	"realm/shim/internal/grant"
	"realm/shim/tool"
	"realm/spec"
)

// Change is what the user allows or revokes.
type Change struct {
	Grants spec.Grants
	// Saved says that the policy file gets the same change.
	Saved bool
	// KeyEnv holds the caller's tool.KeyVariables.
	KeyEnv map[string]string
}

// Allow adds checked grants, for running commands too. On an error nothing has
// changed. The caller has a Hold.
func (s *Session) Allow(ctx context.Context, c Change) ([]spec.Notice, error) {
	keys := keyChange{git: c.Grants.Git, sign: c.Grants.Sign, env: c.KeyEnv, strict: true}
	return s.change(ctx, keys, func(set grant.Set) (next grant.Set, err error) {
		if c.Grants.Mounts, err = s.admitMounts(set, c.Grants.Mounts); err != nil {
			return set, err
		}
		return set.Allow(c.Grants, c.Saved)
	})
}

// Revoke is the reverse of Allow, and also ends the connections that relied on the grants.
func (s *Session) Revoke(ctx context.Context, c Change) ([]spec.Notice, error) {
	return s.change(ctx, keyChange{}, func(set grant.Set) (grant.Set, error) {
		c.Grants.Mounts = linksFor(set.File, s.Origin).through(c.Grants.Mounts)
		return set.Revoke(c.Grants, c.Saved), nil
	})
}

// Reload reads the policy file again, and applies what a live session can take.
func (s *Session) Reload(ctx context.Context, keyEnv map[string]string) (tool.Reloaded, error) {
	result := tool.Reloaded{Applied: []string{}, Pending: []tool.PendingKey{}}
	notices, err := s.change(ctx, keyChange{all: true, env: keyEnv}, func(set grant.Set) (grant.Set, error) {
		now, err := s.Request().admitWith(s, set.Added.Mounts)
		if err != nil {
			return set, err
		}
		changed := grant.Changed(set.File, now)
		for _, key := range changed {
			if reason := s.whyNotLive(key, changed, set, now); reason != "" {
				result.Pending = append(result.Pending, tool.PendingKey{Key: key, Reason: reason})
			} else {
				result.Applied = append(result.Applied, key)
			}
		}
		return set.Reread(grant.Take(set.File, now, result.Applied)), nil
	})
	result.Granted, result.Notices = s.Granted(), notices
	return result, err
}

func (s *Session) whyNotLive(key string, changed []string, set grant.Set, now *spec.Policy) string {
	switch {
	case !grant.Live(key):
		return "it is fixed when a sandbox starts"
	case key != "mounts":
		return ""
	}
	next := set.Reread(grant.Take(set.File, now, []string{key})).InForce()
	_, added := grant.MountChanges(s.Policy().Mounts, next.Mounts)
	for _, rules := range []string{"credentialDeny", "credentialAllow", "protect", "protectAllow", "gitDir"} {
		if len(added) > 0 && slices.Contains(changed, rules) && !grant.Live(rules) {
			return "a new mount would be shown without the change to " + rules
		}
	}
	if err := s.checkRemount(s.Policy(), next); err != nil {
		return spec.Classify(err, spec.Internal).Reason
	}
	return ""
}

// Granted describes what is in force.
func (s *Session) Granted() tool.Granted {
	s.mu.Lock()
	set := s.grants
	s.mu.Unlock()
	keys := GuardOf[*Keys](s).current()
	value := tool.Granted{Policy: set.FromFile(), Session: set.Added, Revoked: set.Revoked, SSH: keys.entries()}
	// The policy's own variables may be secret, and are no grant of this kind.
	value.Policy.Env = nil
	if keys.signer != nil {
		value.SigningKey = keys.signer.String()
	}
	return value
}

// change puts in force what edit makes of the grants, all or nothing.
func (s *Session) change(ctx context.Context, keys keyChange, edit func(grant.Set) (grant.Set, error)) ([]spec.Notice, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	// Wait for a start that is under way: that container is being made with the old policy,
	// and must get this change afterwards. If the start fails, the next container is made
	// with the new policy.
	if _ = s.Start(ctx); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	s.building.Lock()
	defer s.building.Unlock()
	s.mu.Lock()
	set, old, box := s.grants, s.policy, s.box
	s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errStopping()
	}
	set, err := edit(set)
	if err != nil {
		return nil, err
	}
	policy, guard := set.InForce(), GuardOf[*Keys](s)
	if err := s.checkRemount(old, policy); err != nil {
		return nil, err
	}
	had := guard.current()
	lent, notices, err := guard.find(ctx, policy, keys)
	if err != nil {
		return nil, err
	}
	// From here the caller cannot cancel, since that would leave half of the change in
	// force. Only the session's end stops it.
	more, err := s.enforce(box, policy, lent)
	if err != nil {
		if _, undoErr := s.enforce(box, old, had); undoErr != nil && box != nil {
			logrus.WithError(errors.Join(err, undoErr)).Error("cannot take back a change that failed; ending the container")
			box.Stop(0)
		}
		return nil, spec.Classify(err, spec.IOFailed)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grants, s.policy = set, policy
	return append(notices, more...), nil
}

// enforce brings every guard, and the container if there is one, to policy from
// wherever they are. The caller holds building.
func (s *Session) enforce(box *sandbox.Sandbox, policy *spec.Policy, keys lentKeys) ([]spec.Notice, error) {
	network := GuardOf[*Network](s)
	// First, since it refuses a mount that would show a secret's file.
	if err := network.Apply(keys.widen(policy)); err != nil {
		return nil, err
	}
	if err := network.showHostPorts(s.ctx, policy.HostPorts); err != nil {
		return nil, err
	}
	if err := GuardOf[*Keys](s).lend(box, keys); err != nil || box == nil {
		return nil, err
	}
	notices, err := s.remount(box, policy)
	if err == nil {
		s.setEnv(box, policy)
		err = GuardOf[*Paths](s).Lend(policy.Secrets)
	}
	return notices, err
}

// setEnv gives new commands the variables of the grants in force. The caller holds building.
func (s *Session) setEnv(box *sandbox.Sandbox, policy *spec.Policy) {
	env := GuardOf[*Keys](s).current().env()
	maps.Copy(env, GuardOf[*Network](s).Env())
	box.SetEnv(env, policy.Env)
}
