package session

import (
	"context"
	"errors"
	"os"

	"realm/internal/packages"
	"realm/sandbox"
	"realm/shim/internal/statedir"
	"realm/spec"
)

// aptAdvice has apt itself say what to do, for an agent inside, which gets no
// notices. Without the lock, an install gets as far as running its hook.
const aptAdvice = `Debug::NoLocking "true";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
AptCli::Hooks::Install { "echo 'realm: apt cannot install in the sandbox. The user can run this outside it: realmctl packages add NAME' >&2"; };
`

func configureApt(config *sandbox.Config) {
	if _, err := os.Stat("/usr/bin/apt-get"); err == nil && config.Hosted == nil && config.Policy.OnHostSystem() {
		config.Files["/etc/apt/apt.conf"] = aptAdvice
	}
}

// showPackages gives a container the Debian packages that the user has added to
// the workspace. With fresh it has none yet. The caller holds building.
func (s *Session) showPackages(box *sandbox.Sandbox, policy *spec.Policy, fresh bool) error {
	record, layer, err := packages.At(string(s.Dir), statedir.Key(s.Origin)).Hold()
	if err != nil || layer == nil && fresh {
		return err
	}
	if now := packages.SystemOf(policy, box.SystemRoot()); layer != nil && now != record.System {
		layer.Close()
		next := "run `realmctl packages add` to fetch them for this system, or `realmctl packages remove --all`"
		if !fresh {
			next = "run `realmctl down`; the next session has the policy's system"
		}
		return spec.Errorf(spec.SandboxStartFailed, "the workspace's packages were added for %s, and the sandbox runs on %s", record.System, now).WithHint("%s", next)
	}
	if err := box.SetLayer(layer, s.mounted); errors.Is(err, sandbox.ErrLayerPinned) {
		return spec.Errorf(spec.IOFailed, "%w", err).WithHint("`realmctl down` ends the session and its commands, and the next one has the change")
	} else if err != nil {
		return spec.Errorf(spec.SandboxStartFailed, "cannot show the workspace's packages: %w", err).
			WithHint("take away what is in the way with `realmctl packages remove NAME`; no session starts until then")
	}
	return nil
}

// ReloadPackages brings the container, if there is one, to what the workspace has now.
func (s *Session) ReloadPackages(ctx context.Context) error {
	if s.hosted != nil {
		return spec.Errorf(spec.PolicyDenied, "an engine chose this container's system").WithHint("build the packages into its image")
	}
	// A container that is being made has either read the store, or will.
	s.building.Lock()
	defer s.building.Unlock()
	s.mu.Lock()
	box, policy := s.box, s.policy
	s.mu.Unlock()
	if box == nil {
		return ctx.Err()
	}
	return s.showPackages(box, policy, false)
}
