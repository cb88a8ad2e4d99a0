package shim

import (
	"context"
	"errors"
	"sync"

	"realm/shim/internal/lite"
	"realm/shim/tool"
)

// eventBacklog is how far a subscriber may fall behind before it is dropped.
const eventBacklog = 1024

var errBehind = errors.New("the subscriber fell too far behind")

func (c *connection) Events(ctx context.Context, r *lite.EventsRequest, stream *lite.Call) error {
	queue, behind := make(chan tool.Event, eventBacklog), make(chan struct{})
	drop := sync.OnceFunc(func() { close(behind) })
	recent, cancel := c.session.Subscribe(func(e tool.Event) error {
		select {
		case queue <- e:
			return nil
		default:
			drop()
			return errBehind
		}
	})
	defer cancel()
	opening := []tool.Event{{Type: tool.EventSubscribed, SessionID: c.session.ID}}
	if r.Replay {
		opening = append(opening, recent...)
	}
	for _, e := range opening {
		if err := stream.Send(lite.NewEvent(e)); err != nil {
			return err
		}
	}
	for {
		select {
		case e := <-queue:
			if err := stream.Send(lite.NewEvent(e)); err != nil || e.To == tool.Unbound {
				return err
			}
		case <-behind:
			return errBehind
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
