package session

import (
	"context"
	"slices"

	"realm/hostfs/fork"
	"realm/internal/outside"
	"realm/sandbox"
	"realm/spec"
)

// This file has what differs in a session that works in a fork.

// inFork returns an admitted policy as it applies to a fork, from which no write
// may get out: the git folder has been copied in, and other mounts are read-only.
func inFork(p spec.Policy) spec.Policy {
	p.Mounts = slices.DeleteFunc(slices.Clone(p.Mounts), func(m spec.Mount) bool {
		return p.GitDir != "" && spec.Within(m.Source, spec.CommonGitDir(p.GitDir))
	})
	for i := range p.Mounts {
		p.Mounts[i].Writable = false
	}
	p.GitDir = ""
	return p
}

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

// unsharing is the guard that keeps a fork's writes out of the workspace where
// there is no write gate to copy a shared file first. It comes before the guard
// of paths, since replacing a file would drop its mask.
type unsharing struct{ session *Session }

func (unsharing) Configure(*sandbox.Config) error { return nil }

func (u unsharing) Install(ctx context.Context, box *sandbox.Sandbox) error {
	if u.session.Fork == "" || box.Gate().Active {
		return nil
	}
	return fork.Unshare(ctx, locate(u.session.Dir.ForkPlace(u.session.Origin, u.session.Fork)))
}

func (unsharing) Check(context.Context) error { return nil }
func (unsharing) Uninstall()                  {}
func (unsharing) Close() error                { return nil }
