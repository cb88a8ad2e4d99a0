package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxLineBytes is far above the parameters that the shim takes, so that a call
// which is merely too large is refused with its id and a code.
const maxLineBytes = 32 << 20

// lines is the stdio transport. The SDK's own ends the server at the first
// line that it cannot read, which would end the session and its jobs, and it
// answers requests that the client has cancelled.
type lines struct {
	in *bufio.Reader

	// mu is held across a write, so that lines do not mix.
	mu  sync.Mutex
	out io.Writer

	// wanted holds the requests that are neither answered nor cancelled.
	wanted sync.Map
}

func newLines(in io.Reader, out io.Writer) *lines {
	return &lines{in: bufio.NewReaderSize(in, 64<<10), out: out}
}

func (l *lines) Connect(context.Context) (sdk.Connection, error) { return l, nil }
func (l *lines) SessionID() string                               { return "" }

// Close leaves the streams to their owner.
func (l *lines) Close() error { return nil }

// Read answers the lines that hold no message, and returns the next that does.
func (l *lines) Read(context.Context) (jsonrpc.Message, error) {
	for {
		line, fits, err := l.next()
		if err != nil {
			return nil, err
		}
		if !fits {
			err = l.refuse(jsonrpc.CodeInvalidRequest, fmt.Sprintf("the line is over the limit of %d MiB", maxLineBytes>>20))
		} else if len(line) > 0 {
			var message jsonrpc.Message
			if message, err = l.decode(line); message != nil {
				return message, nil
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

// next reads one line, and keeps none of one that is too long.
func (l *lines) next() (line []byte, fits bool, err error) {
	for size, more := 0, true; more; {
		var part []byte
		if part, more, err = l.in.ReadLine(); err != nil {
			return nil, false, err
		}
		size += len(part)
		if fits = size <= maxLineBytes; fits {
			line = append(line, part...)
		}
	}
	return bytes.TrimSpace(line), fits, nil
}

// decode returns no message for a line that it has answered.
func (l *lines) decode(line []byte) (jsonrpc.Message, error) {
	if !json.Valid(line) {
		return nil, l.refuse(jsonrpc.CodeParseError, "the line is not JSON")
	}
	message, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		return nil, l.refuse(jsonrpc.CodeInvalidRequest, "the line is not one JSON-RPC 2.0 message; batches are not supported")
	}
	switch r, ok := message.(*jsonrpc.Request); {
	case !ok:
		if response := message.(*jsonrpc.Response); response.Result == nil && response.Error == nil {
			return nil, l.refuseID(idOf(line), jsonrpc.CodeInvalidRequest, "the message has no method, result or error")
		}
	case r.IsCall():
		if id := idOf(line); !exact(id) {
			return nil, l.refuseID(id, jsonrpc.CodeInvalidRequest, "an id must be a string, or an integer in plain digits and below 2^53 in size")
		}
		l.wanted.Store(r.ID, true)
	case r.Method == "notifications/cancelled":
		// The SDK gets this too, and ends the call's context.
		var params sdk.CancelledParams
		err := json.Unmarshal(r.Params, &params)
		if id, badID := jsonrpc.MakeID(params.RequestID); errors.Join(err, badID) == nil {
			l.wanted.Delete(id)
		}
	}
	return message, nil
}

// idOf returns the id as it was written. The SDK's has been through a float64.
func idOf(line []byte) string {
	message := struct {
		ID jsontext.Value `json:"id"`
	}{jsontext.Value("null")}
	// The SDK has decoded the line, and as leniently.
	_ = jsonv2.Unmarshal(line, &message, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return string(message.ID)
}

// exact reports whether the SDK's answer would carry this id, and not another.
func exact(id string) bool {
	n, err := strconv.ParseInt(strings.TrimSuffix(id, ".0"), 10, 64)
	return strings.HasPrefix(id, `"`) || err == nil && -1<<53 < n && n < 1<<53
}

func (l *lines) refuse(code int, message string) error { return l.refuseID("null", code, message) }

func (l *lines) refuseID(id string, code int, message string) error {
	return l.send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`+"\n", id, code, message))
}

func (l *lines) Write(_ context.Context, message jsonrpc.Message) error {
	if r, ok := message.(*jsonrpc.Response); ok {
		if _, wanted := l.wanted.LoadAndDelete(r.ID); !wanted {
			return nil
		}
		if id, err := json.Marshal(r.ID.Raw()); err == nil && r.Error == nil {
			// The SDK has just encoded the result, and would scan it again.
			return l.send(slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(`,"result":`), r.Result, []byte("}\n")))
		}
	}
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	return l.send(append(line, '\n'))
}

func (l *lines) send(line []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.out.Write(line)
	return err
}
