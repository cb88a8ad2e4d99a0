// Package capture keeps a command's output for a result, within a fixed size.
package capture

import (
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"realm/internal/excerpt"
	"realm/shim/internal/pump"
	"realm/shim/tool"
)

// Outputs keeps a command's stdout and stderr, and closes them. finish, called
// after the command's exit, fills in the result.
func Outputs(stdout, stderr *os.File) (finish func(*tool.ExecResult)) {
	var copying sync.WaitGroup
	var kept [2]Ends
	outputs := [2]*os.File{stdout, stderr}
	for i, output := range outputs {
		copying.Go(func() {
			defer output.Close()
			_ = pump.Copy(&kept[i], output)
		})
	}
	return func(result *tool.ExecResult) {
		for _, output := range outputs {
			pump.Finish(output)
		}
		copying.Wait()
		result.Stdout, result.Stderr = kept[0].String(), kept[1].String()
		result.Truncated = kept[0].Truncated() || kept[1].Truncated()
	}
}

const endBytes = tool.MaxOutputBytes / 2

// Ends keeps the start and the end of a stream: a compiler's first error and
// a test run's summary.
type Ends struct {
	head, tail []byte
	total      int64
}

func (e *Ends) Write(p []byte) (int, error) {
	e.total += int64(len(p))
	n := min(len(p), endBytes-len(e.head))
	e.head = append(e.head, p[:n]...)
	rest := p[max(n, len(p)-endBytes):]
	keep := e.tail[max(0, len(e.tail)+len(rest)-endBytes):]
	e.tail = append(append(e.tail[:0], keep...), rest...)
	return len(p), nil
}

// Head returns the start of the stream.
func (e *Ends) Head() []byte { return e.head }

// Total counts the bytes written, kept or not.
func (e *Ends) Total() int64 { return e.total }

// Truncated reports whether the middle of the stream is missing.
func (e *Ends) Truncated() bool { return e.total > int64(len(e.head)+len(e.tail)) }

// String returns valid text, which says how much is missing.
func (e *Ends) String() string {
	kept := string(e.head) + string(e.tail)
	if e.Truncated() {
		kept = excerpt.Join(string(e.head), string(e.tail), e.total)
	}
	return strings.ToValidUTF8(kept, "\uFFFD")
}

// CutPartialRune removes and returns a last character whose end is yet to come.
func (e *Ends) CutPartialRune() []byte {
	last := &e.tail
	if len(e.tail) == 0 {
		last = &e.head
	}
	for n := 1; n < utf8.UTFMax && n <= len(*last); n++ {
		if rest := (*last)[len(*last)-n:]; utf8.RuneStart(rest[0]) && !utf8.FullRune(rest) {
			*last, e.total = (*last)[:len(*last)-n], e.total-int64(n)
			return rest
		}
	}
	return nil
}
