package dispatch

import (
	"io"
	"os"
	"strings"
	"sync"

	"realm/internal/excerpt"
	"realm/shim/internal/pump"
	"realm/shim/tool"
)

func feed(stdin *os.File, input string) {
	// A command is free not to read its input.
	_, _ = io.WriteString(stdin, input)
	stdin.Close()
}

// capture keeps a command's stdout and stderr. finish, called after the
// command's exit, fills in the result.
func capture(outputs []*os.File) (finish func(*tool.ExecResult)) {
	var copying sync.WaitGroup
	var kept [2]ends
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
		result.Truncated = kept[0].omitted() > 0 || kept[1].omitted() > 0
	}
}

const endBytes = tool.MaxOutputBytes / 2

// ends keeps the start and the end of a stream: a compiler's first error and
// a test run's summary.
type ends struct {
	head, tail []byte
	total      int64
}

func (e *ends) Write(p []byte) (int, error) {
	e.total += int64(len(p))
	n := min(len(p), endBytes-len(e.head))
	e.head = append(e.head, p[:n]...)
	rest := p[max(n, len(p)-endBytes):]
	keep := e.tail[max(0, len(e.tail)+len(rest)-endBytes):]
	e.tail = append(append(e.tail[:0], keep...), rest...)
	return len(p), nil
}

func (e *ends) omitted() int64 { return e.total - int64(len(e.head)+len(e.tail)) }

func (e *ends) String() string {
	kept := string(e.head) + string(e.tail)
	if e.omitted() > 0 {
		kept = excerpt.Join(string(e.head), string(e.tail), e.total)
	}
	return strings.ToValidUTF8(kept, "\uFFFD")
}
