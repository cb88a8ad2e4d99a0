package text

import (
	"bytes"
	"fmt"
	"io"
	"strings"
)

// maxLineBytes is where a line that does not end is broken.
const maxLineBytes = 16 << 10

// Lines passes a program's output on, a Plain line at a time.
type Lines struct {
	to      io.Writer
	pending []byte
}

// NewLines returns a writer that Flush must follow.
func NewLines(to io.Writer) *Lines { return &Lines{to: to} }

func (l *Lines) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if l.pending = append(l.pending, line...); line[len(line)-1] == '\n' || len(l.pending) > maxLineBytes {
			l.Flush()
		}
	}
	return len(p), nil
}

// Flush shows a last line that has no end.
func (l *Lines) Flush() {
	if len(l.pending) > 0 {
		fmt.Fprintln(l.to, Plain(strings.ReplaceAll(strings.TrimRight(string(l.pending), "\r\n"), "\t", " ")))
		l.pending = l.pending[:0]
	}
}
