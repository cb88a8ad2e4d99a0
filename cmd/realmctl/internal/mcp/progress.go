package mcp

import (
	"context"
	"fmt"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// heartbeat is far below any client's timeout, which progress may reset.
const heartbeat = time.Second

// reportProgress tells a client that asked for it that its call goes on, with
// whatever was last passed to note. Nothing is sent once stop has returned.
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
			// A client that cannot be told has gone, which ends the call too.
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
