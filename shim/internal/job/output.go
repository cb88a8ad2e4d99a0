package job

import (
	"bytes"
	"fmt"
	"sync"

	"realm/shim/internal/capture"
	"realm/shim/tool"
	"realm/spec"
)

// searchedBytes is how much unread output is kept for a later call's until.
const searchedBytes = 1 << 20

// output is what a job has written since the last report.
type output struct {
	mu     sync.Mutex
	unread capture.Ends
	// recent is the end of the unread output, of which unread keeps too little to search.
	recent []byte
	// awaited holds the text that each waiting call wants.
	awaited map[chan struct{}][]byte
}

// Search is one call's search for a text.
type Search struct {
	text string
	// found is closed once the unread output holds text.
	found chan struct{}
	// partial says that some unread output was gone before the search began.
	partial bool
}

// Write matches as the output arrives, since not all of it is kept.
func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// A text may span two writes.
	from := max(0, len(o.recent)-tool.MaxUntilBytes)
	o.recent = append(o.recent, p...)
	for found, text := range o.awaited {
		if bytes.Contains(o.recent[from:], text) {
			close(found)
			delete(o.awaited, found)
		}
	}
	// The slack spares most writes the copy.
	if len(o.recent) > searchedBytes+searchedBytes/2 {
		o.recent = append(o.recent[:0], o.recent[len(o.recent)-searchedBytes:]...)
	}
	return o.unread.Write(p)
}

func (o *output) search(text string) (_ Search, stop func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	found := make(chan struct{})
	switch {
	case text == "":
	case bytes.Contains(o.recent, []byte(text)), bytes.Contains(o.unread.Head(), []byte(text)):
		close(found)
	default:
		o.awaited[found] = []byte(text)
	}
	return Search{text, found, o.unread.Total() > int64(len(o.recent))}, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.awaited, found)
	}
}

// take empties the output. If more is to come, half a character stays behind for its other half.
func (o *output) take(more bool) (text string, truncated bool) {
	o.mu.Lock()
	taken := o.unread
	o.unread, o.recent = capture.Ends{}, nil
	if more {
		o.recent = bytes.Clone(taken.CutPartialRune())
		_, _ = o.unread.Write(o.recent)
	}
	o.mu.Unlock()
	return taken.String(), taken.Truncated()
}

func notSearched() spec.Notice {
	return spec.Notice{
		Kind:    "until",
		Message: fmt.Sprintf("the text in until is not in the last %d MiB of output, but may have come before that", searchedBytes>>20),
		Hint:    "give until to job_start, or send the output to a file and search that",
	}
}
