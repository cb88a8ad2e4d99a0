package mcp

import (
	"bytes"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// results takes tools' results past the SDK, whose encoder would scan and copy
// all of their content again, which is most of what a read costs. The SDK gets
// a ticket in a result's place, and the transport swaps the two back.
type results struct {
	last atomic.Uint64
	// kept holds each result without its closing brace, by its ticket's number.
	kept sync.Map
}

// ticket must encode with its number first. The SDK may add to its _meta.
type ticket struct {
	Number string `json:"ticket"`
	sdk.ResultBase
	ResultType string `json:"resultType,omitempty"`
}

// keep takes structured as valid JSON on one line. redeem must follow.
func (r *results) keep(text string, structured []byte, failed bool) *ticket {
	start := append(make([]byte, 0, 2*len(structured)+1024), `{"content":[{"type":"text","text":`...)
	// It fails only to say that it has replaced what is not UTF-8.
	start, _ = jsontext.AppendQuote(start, text)
	start = append(append(start, `}],"structuredContent":`...), structured...)
	if failed {
		start = append(start, `,"isError":true`...)
	}
	t := &ticket{Number: strconv.FormatUint(r.last.Add(1), 10)}
	r.kept.Store(t.Number, start)
	return t
}

// redeem returns, in two parts, the result that an encoded ticket stands for. Any other result stands for itself.
func (r *results) redeem(encoded []byte) (start, rest []byte) {
	rest, isTicket := bytes.CutPrefix(encoded, []byte(`{"ticket":"`))
	if !isTicket {
		return encoded, nil
	}
	number, rest, _ := bytes.Cut(rest, []byte(`"`))
	kept, _ := r.kept.LoadAndDelete(string(number))
	start, _ = kept.([]byte)
	return start, rest
}
