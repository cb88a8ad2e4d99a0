// Package mask hides secrets in what a server sends back. It guards against a
// server that echoes one, not against one that sets out to reveal it.
//
// A secret is overwritten with as many stars, so every length that a protocol
// has announced stays true.
package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Set is the spellings to hide. The zero value hides nothing. It may be shared
// once nothing more is added.
type Set struct {
	// spellings has the longest first, so that none spoils the match of one that holds it.
	spellings [][]byte
}

// Add hides a value as it is, and as a URL, JSON or base64 would spell it.
func (s *Set) Add(value string) {
	quoted, _ := json.Marshal(value)
	inJSON := string(quoted[1 : len(quoted)-1])
	for _, spelling := range []string{
		value, url.QueryEscape(value), url.PathEscape(value),
		inJSON, strings.ReplaceAll(inJSON, "/", `\/`), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value),
	} {
		s.AddExactly(spelling)
	}
	// In base64 a value reads in one of three ways, by how many bytes come before
	// it. The characters at its ends depend on its neighbours too.
	for before := range 3 {
		encoded := base64.StdEncoding.EncodeToString(append(make([]byte, before), value...))
		// A shorter piece would turn up in downloads by chance.
		if from, to := (before*8+5)/6, (before+len(value))*8/6; to-from >= 8 {
			s.AddExactly(encoded[from:to])
		}
	}
}

// AddExactly hides one spelling.
func (s *Set) AddExactly(spelling string) {
	if spelling != "" && !slices.ContainsFunc(s.spellings, func(have []byte) bool { return string(have) == spelling }) {
		s.spellings = append(s.spellings, []byte(spelling))
		slices.SortStableFunc(s.spellings, func(a, b []byte) int { return len(b) - len(a) })
	}
}

// Empty reports whether there is nothing to hide.
func (s *Set) Empty() bool { return len(s.spellings) == 0 }

// Hide overwrites each whole spelling in b.
func (s *Set) Hide(b []byte) {
	for _, spelling := range s.spellings {
		for rest := b; ; {
			at := bytes.Index(rest, spelling)
			if at < 0 {
				break
			}
			for i := range spelling {
				rest[at+i] = '*'
			}
			rest = rest[at+len(spelling):]
		}
	}
}

// Header hides them in values. It drops a header whose name holds one, which
// net/http has put in another case.
func (s *Set) Header(header http.Header) {
	for name, values := range header {
		lower := bytes.ToLower([]byte(name))
		if slices.ContainsFunc(s.spellings, func(spelling []byte) bool { return bytes.Contains(lower, bytes.ToLower(spelling)) }) {
			delete(header, name)
		}
		for i, value := range values {
			b := []byte(value)
			s.Hide(b)
			values[i] = string(b)
		}
	}
}

// begun returns the length of the longest end of b that more bytes could make
// into a spelling.
func (s *Set) begun(b []byte) (longest int) {
	for _, spelling := range s.spellings {
		for end := b[max(0, len(b)-len(spelling)+1):]; len(end) > longest; end = end[1:] {
			if end[0] == spelling[0] && bytes.HasPrefix(spelling, end) {
				longest = len(end)
				break
			}
		}
	}
	return longest
}
