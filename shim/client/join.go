package client

import (
	"context"
	"errors"

	"realm/shim/internal/lite"
	"realm/spec"
)

// ErrNotJoined says that a Command with Join was not run. Open, and run it without.
var ErrNotJoined error = spec.Errorf(spec.RealmNotActive, "the session must be opened first")

// shimVersion is empty unless the client has opened or joined the session.
func (c *Client) shimVersion() string {
	if !c.joined.Load() {
		return c.opened.ShimVersion
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	status, _ := c.Status(ctx)
	return status.ShimVersion
}

func (c *Client) joinWith(start *lite.StreamStart) *lite.StreamInput {
	c.joined.Store(true)
	join := &lite.StreamJoin{Create: c.target.createRequest(Lingering), Start: start}
	return &lite.StreamInput{Input: &lite.StreamInput_Join{Join: join}}
}

// failure classes the error that ended a stream. It gives ErrNotJoined only where the call
// cannot have been made, since its caller will make it again: the shim said so, is too old
// to know of joins, or ended without reading this one.
func (s *Stream) failure(err error) error {
	_, tooOld := errors.AsType[lite.Failure](err)
	if s.joining.Load() && (errors.Is(err, ErrNotJoined) || tooOld || errors.Is(err, lite.ErrUnread)) {
		return ErrNotJoined
	}
	return unreachable(err)
}
