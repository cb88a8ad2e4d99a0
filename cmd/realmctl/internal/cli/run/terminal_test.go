package run

import (
	"strings"
	"testing"
)

func TestMarkIsFoundWhereverWritesAreCut(t *testing.T) {
	mark := NewStopMark()
	output := "a\x1b[1m" + mark + mark[:9] + "b" + mark + "c"
	for size := 1; size <= len(output); size++ {
		var out strings.Builder
		w := &markWatcher{Writer: &out, mark: []byte(mark), stopped: func() { out.WriteString("<stop>") }}
		for rest := output; rest != ""; rest = rest[min(size, len(rest)):] {
			_, _ = w.Write([]byte(rest[:min(size, len(rest))]))
		}
		if want := strings.ReplaceAll(output, mark, "<stop>"); out.String() != want {
			t.Fatalf("in writes of %d: got %q, want %q", size, out.String(), want)
		}
	}
}
