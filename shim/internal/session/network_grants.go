package session

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"realm/internal/outside"
	"realm/sandbox"
	"realm/sandbox/egress"
	"realm/spec"
)

// Apply puts a policy's entries, secrets and git grants in force, all or
// nothing, and ends the connections that they no longer allow.
func (n *Network) Apply(policy *spec.Policy) error {
	user := n.session.Outside(policy)
	shown := append(slices.Clone(user.Writable), "/usr")
	if policy.Rootfs != "" {
		shown = append(shown, spec.Resolve(policy.Rootfs))
	}
	for _, m := range policy.Mounts {
		shown = append(shown, m.Source)
	}
	if err := spec.CheckInjectFiles(policy.EgressAllow, shown); err != nil {
		return err
	}
	if err := spec.CheckSecrets(policy.Secrets, shown, user.Writable); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.grant(egress.GrantsOf(policy), n.extras, user)
}

// Extend grants extra beside the policy, in place of what name had before, for
// running commands too. On an error nothing has changed. No change of the
// policy takes it away, and it is not shown or saved as the user's.
func (n *Network) Extend(name string, extra egress.Grants) error {
	s := n.session
	s.building.Lock()
	defer s.building.Unlock()
	policy := s.Policy()
	n.mu.Lock()
	defer n.mu.Unlock()
	extras := map[string]egress.Grants{}
	maps.Copy(extras, n.extras)
	extras[name] = extra
	if err := n.grant(n.byPolicy, extras, n.user); err != nil {
		return spec.Classify(err, spec.IOFailed)
	}
	if n.box != nil {
		s.setEnv(n.box, policy)
	}
	return nil
}

// Retract takes away what Extend granted under name. It asks nothing of the
// container, so it cannot fail.
func (n *Network) Retract(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.extras, name)
	n.enforce(sum(n.byPolicy, n.extras), n.user)
}

func sum(granted egress.Grants, extras map[string]egress.Grants) egress.Grants {
	for _, name := range slices.Sorted(maps.Keys(extras)) {
		granted = granted.Plus(extras[name])
	}
	return granted
}

// grant puts the sum in force. The caller holds mu.
func (n *Network) grant(byPolicy egress.Grants, extras map[string]egress.Grants, user outside.Runner) error {
	granted := sum(byPolicy, extras)
	ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
	defer cancel()
	if err := n.prepare(ctx, granted); err != nil {
		return err
	}
	n.byPolicy, n.extras = byPolicy, extras
	n.enforce(granted, user)
	return nil
}

// enforce hands grants to the proxy. The caller holds mu.
func (n *Network) enforce(granted egress.Grants, user outside.Runner) {
	n.grants.Lock()
	n.granted, n.user = granted, user
	n.grants.Unlock()
	n.Proxy.SetGrants(granted)
}

// prepare readies the container, if there is one, for grants. What it does
// allows nothing, and so is never taken back. The caller holds mu.
func (n *Network) prepare(ctx context.Context, granted egress.Grants) error {
	if n.box == nil {
		return nil
	}
	if granted.Terminates() && !n.trusted {
		root, err := n.Proxy.Root()
		if err == nil {
			err = n.box.Trust(root)
		}
		if err != nil {
			return fmt.Errorf("cannot add the session's CA to the sandbox's roots: %w", err)
		}
		n.trusted = true
	}
	return n.routeAddresses(ctx, granted)
}

// Env returns the variables that commands need for what Apply last took.
func (n *Network) Env() map[string]string { return sandbox.NetworkEnvironment(n.inForce()) }

func (n *Network) inForce() egress.Grants {
	n.grants.Lock()
	defer n.grants.Unlock()
	return n.granted
}

func (n *Network) runOutside(ctx context.Context, argv []string, stdin []byte, extraEnv ...string) ([]byte, error) {
	n.grants.Lock()
	user := n.user
	n.grants.Unlock()
	return user.Run(ctx, argv, stdin, extraEnv...)
}
