package agent

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"realm/shim/tool"
)

// Quoted is Render with the text as a JSON string. The content of a whole text
// file goes into it as the shim encoded it: to decode it and encode it again
// would be a fifth of a large read's time.
func (r Result) Quoted() (quoted, structured []byte) {
	var read struct {
		tool.ReadResult
		Content jsontext.Value `json:"content"`
	}
	if r.Tool != "read" || r.Err != nil || json.Unmarshal(r.Value, &read) != nil ||
		read.Encoding != tool.UTF8 || read.Truncated || read.Content.Kind() != '"' {
		rendered, structured := r.Render()
		return quote(rendered), structured
	}
	var after text
	open := read.Content[:len(read.Content)-1]
	if len(open) > 1 && !endsInNewline(open) {
		after.WriteByte('\n')
	}
	after.read(&read.ReadResult)
	return slices.Concat([]byte(open), quote(strings.TrimSuffix(after.String(), "\n"))[1:]), r.Value
}

func quote(s string) []byte {
	// It fails only to say that it has replaced what is not UTF-8.
	quoted, _ := jsontext.AppendQuote(nil, s)
	return quoted
}

// endsInNewline takes escaped text. An n is a newline after an odd number of backslashes.
func endsInNewline(escaped []byte) bool {
	before, ok := bytes.CutSuffix(escaped, []byte("n"))
	return ok && (len(before)-len(bytes.TrimRight(before, `\`)))%2 == 1
}
