package client

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"realm/shim/internal/lite"
)

// patience is how long a shim may leave a question unanswered once a call is
// overdue. One that works answers in a millisecond.
const patience = 2 * time.Second

// timeoutOf leaves bad parameters for the shim to refuse.
func timeoutOf(r *lite.CallRequest) time.Duration {
	var p struct{ TimeoutMs int64 }
	if r.Tool == "exec" {
		_ = json.Unmarshal(r.Params, &p)
	}
	return time.Duration(min(max(p.TimeoutMs, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// giveUpOnSilence ends the wait for a call that should be ending, if the shim
// has been stopped or hangs. The supervisor enforces a timeout by itself.
func (s *Stream) giveUpOnSilence(cause error) {
	for {
		select {
		case <-s.done:
			return
		case <-time.After(patience / 4):
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		_, _ = s.client.Status(ctx)
		silent := errors.Is(ctx.Err(), context.DeadlineExceeded)
		if cancel(); silent {
			s.client.silent.Store(true)
			s.abandon(cause)
			return
		}
	}
}
