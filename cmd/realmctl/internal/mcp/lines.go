package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	sdkrpc "github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"realm/cmd/realmctl/internal/jsonrpc"
)

// lines is the stdio transport. The SDK's own transport has two faults: it stops the server at
// the first line that it cannot read, which would end the session and its jobs, and it answers
// requests that the client has cancelled.
type lines struct {
	in  *jsonrpc.Reader
	out *jsonrpc.Conn

	// wanted holds the requests that are neither answered nor cancelled.
	wanted  sync.Map
	results results
}

func newLines(in io.Reader, out io.Writer) *lines {
	return &lines{in: jsonrpc.NewReader(in), out: jsonrpc.NewConn(out)}
}

func (l *lines) Connect(context.Context) (sdk.Connection, error) { return l, nil }
func (l *lines) SessionID() string                               { return "" }

// Close leaves the streams to their owner.
func (l *lines) Close() error { return nil }

// Read returns the next request or notification. Realm asks the client nothing, so a response is dropped.
func (l *lines) Read(context.Context) (sdkrpc.Message, error) {
	for {
		m, err := l.out.Receive(l.in)
		if err != nil {
			return nil, err
		} else if m.Method == "" {
			continue
		}
		id, ok := sdkID(m.ID)
		if !ok {
			l.out.Send(jsonrpc.Message{ID: m.ID, Error: jsonrpc.Errorf(jsonrpc.InvalidRequest, "an id must be a string, or an integer in plain digits and below 2^53 in size")})
			continue
		}
		r := &sdkrpc.Request{ID: id, Method: m.Method, Params: json.RawMessage(m.Params)}
		if r.IsCall() {
			l.wanted.Store(r.ID, true)
		} else if r.Method == "notifications/cancelled" {
			// The SDK gets this too, and ends the call's context.
			var params sdk.CancelledParams
			err := json.Unmarshal(r.Params, &params)
			if id, badID := sdkrpc.MakeID(params.RequestID); errors.Join(err, badID) == nil {
				l.wanted.Delete(id)
			}
		}
		return r, nil
	}
}

// sdkID converts a request's id for the SDK. The SDK passes numbers through a float64, so sdkID
// refuses one that would come back changed in the response.
func sdkID(raw jsonrpc.Raw) (sdkrpc.ID, bool) {
	if raw.Kind() == '0' {
		if n, err := strconv.ParseInt(strings.TrimSuffix(string(raw), ".0"), 10, 64); err != nil || n <= -1<<53 || n >= 1<<53 {
			return sdkrpc.ID{}, false
		}
	}
	var value any
	err := jsonrpc.Decode(raw, &value)
	id, badID := sdkrpc.MakeID(value)
	return id, err == nil && badID == nil
}

func (l *lines) Write(_ context.Context, message sdkrpc.Message) error {
	if r, ok := message.(*sdkrpc.Response); ok {
		// Redeem before the check below, so that a cancelled call's result is freed too.
		result := l.results.redeem(r.Result)
		if _, wanted := l.wanted.LoadAndDelete(r.ID); !wanted {
			return nil
		}
		if r.Error == nil {
			// The result is encoded already, and the SDK would scan it again.
			parts := append([][]byte{[]byte(`{"jsonrpc":"2.0","id":`), jsonrpc.Encode(r.ID.Raw()), []byte(`,"result":`)}, result...)
			return l.out.WriteLine(slices.Concat(append(parts, []byte("}"))...))
		}
	}
	line, err := sdkrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	return l.out.WriteLine(line)
}
