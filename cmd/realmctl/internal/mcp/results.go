package mcp

import (
	"bytes"
	"strconv"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// results keeps tools' results away from the SDK, whose encoder would scan and copy all of their
// content again. The SDK gets a small ticket instead, and the transport replaces that with the
// result when it writes the response.
type results struct {
	last atomic.Uint64
	// kept holds the parts of each result, without its closing brace, by its ticket's number.
	kept sync.Map
}

// ticket stands for a kept result. Number must be the first field, since redeem looks for it at
// the start of the JSON. The other fields, such as a _meta that the SDK adds, end up in the result.
type ticket struct {
	Number string `json:"ticket"`
	sdk.ResultBase
	ResultType string `json:"resultType,omitempty"`
}

// keep stores a result and returns its ticket. text must be a valid JSON string and structured a
// valid JSON object, each on one line. The result stays in memory until redeem is called.
func (r *results) keep(text, structured []byte, failed bool) *ticket {
	var verdict []byte
	if failed {
		verdict = []byte(`,"isError":true`)
	}
	t := &ticket{Number: strconv.FormatUint(r.last.Add(1), 10)}
	r.kept.Store(t.Number, [][]byte{[]byte(`{"content":[{"type":"text","text":`), text, []byte(`}],"structuredContent":`), structured, verdict})
	return t
}

// redeem returns, in parts, the result that an encoded ticket stands for, and forgets it.
// Anything that is not a ticket is returned unchanged.
func (r *results) redeem(encoded []byte) [][]byte {
	rest, isTicket := bytes.CutPrefix(encoded, []byte(`{"ticket":"`))
	if !isTicket {
		return [][]byte{encoded}
	}
	number, rest, _ := bytes.Cut(rest, []byte(`"`))
	kept, _ := r.kept.LoadAndDelete(string(number))
	parts, _ := kept.([][]byte)
	return append(parts, rest)
}
