package mcp

import (
	"bytes"
	"strconv"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// results takes tools' results past the SDK, whose encoder would scan and copy
// all of their content again. The SDK gets
// a ticket in a result's place, and the transport swaps the two back.
type results struct {
	last atomic.Uint64
	// kept holds the parts of each result, without its closing brace, by its ticket's number.
	kept sync.Map
}

// ticket must encode with its number first. The SDK may add to its _meta.
type ticket struct {
	Number string `json:"ticket"`
	sdk.ResultBase
	ResultType string `json:"resultType,omitempty"`
}

// keep takes a JSON string and a JSON object, each valid and on one line. redeem must follow.
func (r *results) keep(text, structured []byte, failed bool) *ticket {
	var verdict []byte
	if failed {
		verdict = []byte(`,"isError":true`)
	}
	t := &ticket{Number: strconv.FormatUint(r.last.Add(1), 10)}
	r.kept.Store(t.Number, [][]byte{[]byte(`{"content":[{"type":"text","text":`), text, []byte(`}],"structuredContent":`), structured, verdict})
	return t
}

// redeem returns, in parts, the result that an encoded ticket stands for. Any other result stands for itself.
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
