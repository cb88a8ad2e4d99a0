package session

import (
	"time"

	"realm/sandbox"
)

// endNotice is how long after its supervisor an engine's container may take to
// end. The kernel kills the other processes before it lets the first one go.
const endNotice = 500 * time.Millisecond

// Host makes this the session of an engine's container, in place of one of its
// own. Each ends with the other. It must come before any other call.
func (s *Session) Host(container *sandbox.Hosted) {
	s.hosted = container
	go func() {
		for !container.EndsWithin(24 * time.Hour) {
			continue
		}
		s.Destroy("its container ended")
	}()
}
