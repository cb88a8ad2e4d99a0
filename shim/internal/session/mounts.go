package session

import (
	"slices"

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
	return mounts, nil
}

// checkRemount says why a live container cannot go from old's mounts to now's.
func (s *Session) checkRemount(old, now *spec.Policy) error {
	if gone, added := grant.MountChanges(old.Mounts, now.Mounts); len(gone)+len(added) > 0 {
		return spec.Errorf(spec.PolicyDenied, "a live session's mounts cannot change").WithHint("run `realmctl down` first, and add --save")
	}
	return nil
}

func (s *Session) remount(*sandbox.Sandbox, *spec.Policy) ([]spec.Notice, error) { return nil, nil }
