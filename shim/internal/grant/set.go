// Package grant works out which policy is in force in a live session: what it
// read from the file, less what the user has revoked, plus what they have
// allowed. It decides, and touches no container.
package grant

import (
	"slices"

	"realm/spec"
)

// MaxEntries bounds what the user can add to one session.
const MaxEntries = 4096

// Set is one session's grants. No method changes its receiver.
type Set struct {
	// File is the admitted policy, as far as the session has applied it.
	File *spec.Policy
	// Added and Revoked last until the session ends, through a reload or a retry.
	Added, Revoked spec.Grants
}

// FromFile returns the file's grants that have not been revoked.
func (s Set) FromFile() spec.Grants { return s.File.Granted().Minus(s.Revoked) }

// InForce returns the policy to enforce.
func (s Set) InForce() *spec.Policy { return s.File.With(s.FromFile().Plus(s.Added)) }

// Allow adds grants. saved says that the file has gained them too, so that an
// edit which takes them out again ends them.
func (s Set) Allow(g spec.Grants, saved bool) (Set, error) {
	if s.Added.Len()+g.Len() > MaxEntries {
		return s, spec.Errorf(spec.LimitExceeded, "a session takes at most %d grants", MaxEntries).WithHint("put them in the policy, and run `realmctl reload`")
	}
	if saved {
		s.File = s.File.With(s.File.Granted().Plus(g))
	}
	s.Revoked = s.Revoked.Minus(g)
	s.Added = s.Added.Plus(g).Beyond(s.FromFile())
	return s, nil
}

// Revoke takes back every grant that has one of these names, wherever it came
// from. saved says that the file has lost them too.
func (s Set) Revoke(names spec.Grants, saved bool) Set {
	file := s.File.Granted()
	rest := file.Minus(names)
	if s.Added = s.Added.Minus(names); saved {
		s.File, s.Revoked = s.File.With(rest), s.Revoked.Minus(names)
		return s
	}
	// Plus leaves out a host that a wildcard already in the list matches. Each revoked entry
	// must be listed by itself, so the hosts are joined by hand.
	named := file.Minus(rest).Minus(s.Revoked)
	hosts := slices.Concat(s.Revoked.EgressAllow, named.EgressAllow)
	s.Revoked = s.Revoked.Plus(named)
	s.Revoked.EgressAllow = hosts
	return s
}

// Reread takes file in place of the one that the session had.
func (s Set) Reread(file *spec.Policy) Set {
	s.File = file
	s.Added = s.Added.Beyond(s.FromFile())
	return s
}
