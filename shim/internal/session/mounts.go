package session

import (
	"errors"
	"fmt"
	"slices"

	"realm/internal/hint"
	"realm/sandbox"
	"realm/shim/internal/grant"
	"realm/spec"
)

// admitWith is admit for a session to which the user has added mounts. They are
// not in the result, but must pass the same checks together with the file's.
func (r Request) admitWith(s *Session, added []spec.Mount) (*spec.Policy, error) {
	if len(added) > 0 {
		file, err := spec.LoadPolicy(r.PolicyPath)
		if err != nil {
			return nil, err
		}
		if err := spec.Reserve(r.PolicyPath, string(s.Dir)).CheckMounts(file.For(s.Origin), s.Origin, added); err != nil {
			return nil, err
		}
	}
	return r.admit(s)
}

// admitMounts returns mounts as an admitted policy spells them.
func (s *Session) admitMounts(set grant.Set, mounts []spec.Mount) ([]spec.Mount, error) {
	if len(mounts) == 0 {
		return nil, nil
	}
	if s.Fork != "" && slices.ContainsFunc(mounts, func(m spec.Mount) bool { return m.Writable }) {
		return nil, spec.Errorf(spec.PolicyDenied, "a fork has no writable mounts, since its writes must not get out").WithHint("mount it read-only, or work in the workspace itself")
	}
	if _, err := s.Request().admitWith(s, set.Added.Plus(spec.Grants{Mounts: mounts}).Mounts); err != nil {
		return nil, err
	}
	mounts = slices.Clone(mounts)
	for i, m := range mounts {
		mounts[i].Source, mounts[i].Target = spec.Resolve(m.Source), m.Inside()
	}
	return linksFor(set.File, s.Origin).through(mounts), nil
}

// checkRemount says why the live container, if there is one, cannot go from
// old's mounts to now's. The caller holds building.
func (s *Session) checkRemount(old, now *spec.Policy) error {
	s.mu.Lock()
	box := s.box
	s.mu.Unlock()
	gone, added := grant.MountChanges(old.Mounts, now.Mounts)
	for i, m := range slices.Concat(gone, added) {
		others, adding := old.Mounts, i >= len(gone)
		if adding {
			others = now.Mounts
		}
		// Without its read-only parts, a git folder's hooks would be writable.
		if old.GitDir != "" && overlap(m.Inside(), spec.CommonGitDir(old.GitDir)) && !adding {
			return spec.Errorf(spec.PolicyDenied, "the mount of %s shows the workspace's git folder", m.Source).WithHint("remove gitDir from the policy, and run `realmctl down`")
		}
		if box == nil {
			continue
		}
		problem := s.entangled(m, others)
		if problem == nil && adding {
			problem = box.CheckLiveMount(m)
		}
		way := "run `realmctl down`, then repeat this with --save"
		if s.hosted != nil {
			way = "grant the folder in the policy, and make the container anew with -v"
		}
		if problem != nil {
			return spec.Errorf(spec.PolicyDenied, "the mount of %s cannot change in a live session: %w", m.Source, problem).WithHint("%s", way)
		}
	}
	return nil
}

// entangled refuses a mount that would cover another's masks, or uncover what another shows.
func (s *Session) entangled(m spec.Mount, others []spec.Mount) error {
	if s.hosted != nil {
		return errors.New("an engine chose this container's mounts")
	}
	fixed := []spec.Mount{{Source: s.Root, Target: s.Origin}, {Source: s.Dir.Home(s.Key), Target: spec.Home}}
	for _, other := range slices.Concat(fixed, others) {
		if other != m && (overlap(m.Inside(), other.Inside()) || overlap(m.Source, other.Source)) {
			return fmt.Errorf("it overlaps %s", other.Inside())
		}
	}
	return nil
}

func overlap(a, b string) bool { return spec.Within(a, b) || spec.Within(b, a) }

// remount brings the container's mounts to the policy's. The caller holds building.
func (s *Session) remount(box *sandbox.Sandbox, policy *spec.Policy) (notices []spec.Notice, err error) {
	paths := GuardOf[*Paths](s)
	gone, added := grant.MountChanges(s.mounted, policy.Mounts)
	for _, m := range gone {
		held, err := box.RemoveMount(s.ctx, m)
		if err != nil {
			return nil, spec.Errorf(spec.IOFailed, "cannot take away the mount of %s: %w", m.Source, err).WithHint("end that command and try again, or run `realmctl down`")
		}
		paths.RemoveMount(m)
		s.mounted, _ = grant.MountChanges(s.mounted, []spec.Mount{m})
		if held {
			notices = append(notices, spec.Notice{
				Kind: "mount", Message: "a running command that had opened part of " + m.Inside() + " can read that part until it ends",
				Hint: "`realmctl down` ends every command",
			})
		}
	}
	for _, m := range added {
		if err := box.AddMount(m, func() error { return paths.AddMount(m) }); err != nil {
			paths.RemoveMount(m)
			return nil, spec.Errorf(spec.IOFailed, "cannot mount %s: %w", m.Source, err).
				WithHint("see `realmctl why %s`; or run `realmctl down`, then repeat this with --save", hint.Path(m.Source))
		}
		s.mounted = append(slices.Clip(s.mounted), m)
	}
	return notices, nil
}
