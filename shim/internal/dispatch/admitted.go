package dispatch

import (
	"realm/sandbox"
	"realm/shim/internal/session"
)

// Admitted is a call whose admission line has been written.
type Admitted struct {
	*Call
	Session *session.Session
	// Box is set for a tool that needs the Active state.
	Box *sandbox.Sandbox
}

// Sealed is something that a [Request] has made ready, and that could act.
type Sealed[T any] struct{ value T }

// Unseal hands it over to an admitted call.
func (s Sealed[T]) Unseal(a *Admitted) T {
	if !a.admitted {
		panic("dispatch: an Admitted that the dispatcher did not make")
	}
	return s.value
}
