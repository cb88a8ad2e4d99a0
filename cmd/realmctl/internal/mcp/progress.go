package mcp

import (
	"context"
	"fmt"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// heartbeat is the longest gap between progress notifications. It is far below any client's
// timeout, which a notification may reset.
const heartbeat = time.Second

// reportProgress sends progress notifications for a call, if the client asked for them: each
// message passed to note, and the time elapsed after a heartbeat with none. Nothing is sent once
// stop has returned.
func reportProgress(ctx context.Context, r *sdk.CallToolRequest) (note func(string), stop func()) {
	token := r.Params.GetProgressToken()
	if token == nil {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	notes, began := make(chan string, 16), time.Now()
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for count := 1.0; ; count++ {
			var message string
			select {
			case message = <-notes:
			case <-time.After(heartbeat):
				message = fmt.Sprintf("running for %v", time.Since(began).Round(time.Second))
			case <-ctx.Done():
				return
			}
			// The error is ignored: sending fails only if the client has gone, which ends the call too.
			_ = r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: message})
		}
	})
	note = func(message string) {
		select {
		case notes <- message:
		default:
		}
	}
	return note, func() {
		cancel()
		reporting.Wait()
	}
}
