package session

import (
	"context"

	"realm/sandbox"
)

// A Guard keeps one of a container's promises from the host. It lives as long
// as the session, through any number of containers, one at a time.
type Guard interface {
	// Configure adds to a container that is being made, and cannot change its mounts or
	// limits. config.Policy is the one in force, which a retry may have changed.
	Configure(config *sandbox.Config) error
	// Install runs before any command does. An error fails the start.
	Install(ctx context.Context, box *sandbox.Sandbox) error
	// Check runs before each command and at each probe, from many goroutines at
	// once, and mends what it can. An error degrades the session until a later
	// Check passes.
	Check(ctx context.Context) error
	// Uninstall runs when the container has ended, even if Install never ran.
	Uninstall()
	// Close runs once, last, when no call is in flight.
	Close() error
}

// newGuards runs under mu, once the workspace, policy and request fields are
// set. It must not call the session's methods that lock.
func (s *Session) newGuards() ([]Guard, error) {
	paths, err := s.newPaths()
	paths.checkpoints = &Checkpoints{session: s}
	return []Guard{&System{session: s}, paths.checkpoints, &Keys{session: s}, s.newNetwork(), unsharing{s}, paths}, err
}

// GuardOf returns the session's guard of type T. It is valid within a Hold.
func GuardOf[T Guard](s *Session) (guard T) {
	for _, g := range s.guards {
		if found, ok := g.(T); ok {
			return found
		}
	}
	return guard
}

// Paths is valid within a Hold.
func (s *Session) Paths() *Paths { return GuardOf[*Paths](s) }

// Network is valid within a Hold.
func (s *Session) Network() *Network { return GuardOf[*Network](s) }

// Checkpoints is valid within a Hold.
func (s *Session) Checkpoints() *Checkpoints { return GuardOf[*Checkpoints](s) }
