package session

import (
	"realm/internal/outside"
	"realm/spec"
)

// originPolicy is the workspace's own policy, of which a fork has less.
func (s *Session) originPolicy(policy *spec.Policy) *spec.Policy {
	if s.Fork != "" {
		// If the file has broken since it was admitted, what is in force is all that is known.
		if file, err := spec.LoadPolicy(s.Request().PolicyPath); err == nil {
			return new(file.For(s.Origin))
		}
	}
	return policy
}

// Outside returns what runs the user's own programs, clear of what commands in
// the workspace or in this fork of it can write.
func (s *Session) Outside(policy *spec.Policy) outside.Runner {
	user := outside.For(s.Origin, s.originPolicy(policy))
	user.Writable = append(user.Writable, s.Root, s.Dir.Home(s.Key))
	return user
}
