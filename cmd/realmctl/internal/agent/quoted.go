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
	var read tool.ReadResult
	if r.Tool == "read" && r.Err == nil {
		content, others := cutContent(r.Value)
		if json.Unmarshal(others, &read) == nil && read.Encoding == tool.UTF8 && !read.Truncated && len(content) > 0 {
			var after text
			if last := len(content) - 1; content[last] != 'n' || !escaped(content, last) {
				after.WriteByte('\n')
			}
			after.read(&read)
			return slices.Concat([]byte(`"`), content, quote(strings.TrimSuffix(after.String(), "\n"))[1:]), r.Value
		}
	}
	rendered, structured := r.Render()
	return quote(rendered), structured
}

// cutContent returns what stands between the quotes of a read's content, and the value without it.
func cutContent(value []byte) (content, others []byte) {
	const key = `"content":"`
	before, rest, _ := bytes.Cut(value, []byte(key))
	for end := 0; ; end++ {
		next := bytes.IndexByte(rest[end:], '"')
		if end += next; next < 0 {
			return nil, value
		} else if !escaped(rest, end) {
			return rest[:end], slices.Concat(before, []byte(key), rest[end:])
		}
	}
}

// escaped reports whether an odd number of backslashes comes before text[at].
func escaped(text []byte, at int) bool {
	return (at-len(bytes.TrimRight(text[:at], `\`)))%2 == 1
}

func quote(s string) []byte {
	// It fails only to say that it has replaced what is not UTF-8.
	quoted, _ := jsontext.AppendQuote(nil, s)
	return quoted
}
